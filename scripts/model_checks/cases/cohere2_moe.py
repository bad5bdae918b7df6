from dataclasses import replace

from ..case import SMALL, Case, Known, Part
from ..prediction import copied_layer_case
from ..saved import Saved
from ..vocabularies import O200K_SPLIT, ByteLevel

NORTH = ByteLevel(
    splits=[r"\d{1,3}(?=(?:\d{3})*\b)", O200K_SPLIT], bos="<BOS_TOKEN>", eos="<|END_OF_TURN_TOKEN|>", adds_bos=True
)
COHERE2_MOE = SMALL | {
    "num_hidden_layers": 5,
    "head_dim": 32,
    "rope_theta": 700.0,
    "sliding_window": 8,
    "sliding_window_pattern": 3,
    "logit_scale": 0.7,
    "num_experts": 6,
    "num_experts_per_tok": 2,
}
DENSE_FIRST = {"first_k_dense_replace": 1, "prefix_dense_intermediate_size": 128}
SIGMOID = {"expert_selection_fn": "sigmoid", "norm_topk_prob": False}
LAYER_NORM = {"rms_norm_eps": None, "layer_norm_eps": 1e-2}


def without_lists(saved: Saved) -> None:
    saved.unset("layer_types", "mlp_layer_types")
    saved.config |= DENSE_FIRST


def add_prediction_layer(saved: Saved) -> None:
    saved.config["num_nextn_predict_layers"] = 1
    saved.duplicate(r"^model\.layers\.1\.", "model.layers.5.")
    saved.add("model.layers.5.eh_proj.weight", 64, 128)
    for norm in ("enorm", "hnorm", "shared_head.norm"):
        saved.add(f"model.layers.5.{norm}.weight", 64)


NORTH_MINI = Case(
    name="cohere2-moe",
    model="Cohere2MoeForCausalLM",
    vocabulary=NORTH,
    config=COHERE2_MOE | DENSE_FIRST | SIGMOID,
    edit=without_lists,
    known=[Known(part=Part.TOKENS, reason="llama.cpp's expression does not split a word where its case changes")],
)
SHARED = {"num_shared_experts": 2, "norm_topk_prob": False, "tie_word_embeddings": False}

CASES = [
    NORTH_MINI,
    replace(NORTH_MINI, name="cohere2-moe-shared", config=COHERE2_MOE | LAYER_NORM | SHARED, edit=None),
    # The prediction layer has RoPE and no window, like a sliding layer whose window holds the whole text.
    copied_layer_case(
        replace(NORTH_MINI, config=COHERE2_MOE | {"sliding_window": 64}, edit=add_prediction_layer),
        layer=1,
        prefix="model.layers.5.",
        final_norm="shared_head.norm",
    ),
]
