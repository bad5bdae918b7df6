from tokenizers import Regex
from tokenizers.pre_tokenizers import Split

from ..case import SMALL, Case, rope
from ..saved import save_under_own_names
from ..vocabularies import QWEN2_SPLIT, ByteLevel

LAGUNA_VOCABULARY = ByteLevel(
    splits=[Split(Regex(r"(?:\r?\n)+(?!\r?\n)"), "merged_with_next"), QWEN2_SPLIT],
    bos="〈|EOS|〉",
    eos="〈|EOS|〉",
    added=["<assistant>", "</assistant>"],
    adds_bos=True,
)
LAGUNA = SMALL | {
    "head_dim": 32,
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 48,
    "moe_routed_scaling_factor": 2.5,
}
YARN = {"factor": 8.0, "original_max_position_embeddings": 64, "beta_fast": 4.0, "attention_factor": 1.1}
SLIDING = {
    "sliding_window": 8,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "num_attention_heads_per_layer": [6, 4, 8],
    "rope_parameters": {
        "full_attention": rope(700, "yarn", partial_rotary_factor=0.5, **YARN),
        "sliding_attention": rope(90, partial_rotary_factor=0.75),
    },
}
FULL = {"gating": "per-element", "mlp_layer_types": ["dense", "dense", "sparse"]}

CASES = [
    Case(name="laguna", model="LagunaForCausalLM", vocabulary=LAGUNA_VOCABULARY, config=LAGUNA | SLIDING),
    Case(
        name="laguna-full-attention",
        model="LagunaForCausalLM",
        vocabulary=LAGUNA_VOCABULARY,
        config=LAGUNA | FULL,
        prepare=save_under_own_names,
    ),
]
