from ..case import SMALL, Case, rope
from ..saved import Saved
from ..vocabularies import ByteLevel

K_EXAONE = ByteLevel(
    splits=[
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\p{N}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n/]?|\s*[\r\n]|\s+(?!\S)|\s+"
    ],
    normalizes_nfc=True,
    bos="[BOS]",
    eos="<|endofturn|>",
    pad="[PAD]",
)
LLAMA3_SCALING = {
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
EXAONE_MOE = SMALL | {
    "head_dim": 32,
    "rope_parameters": rope(700, "llama3", **LLAMA3_SCALING),
    "sliding_window": 8,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "num_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "num_shared_experts": 2,
    "n_group": 4,
    "topk_group": 2,
    "routed_scaling_factor": 1.7,
}


def as_released(saved: Saved) -> None:
    saved.config |= {"sliding_window_pattern": "LG", "num_nextn_predict_layers": 1}
    saved.unset("mlp_layer_types")
    saved.duplicate(r"^model\.layers\.0\.", "mtp.layers.0.")
    saved.add("mtp.fc.weight", 64, 128)


CASES = [
    Case(
        name="exaone-moe",
        model="ExaoneMoeForCausalLM",
        vocabulary=K_EXAONE,
        config=EXAONE_MOE,
        edit=as_released,
        aliases=["ExaoneMoEForCausalLM"],
    )
]
