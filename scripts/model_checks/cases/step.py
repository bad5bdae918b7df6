from dataclasses import replace
from functools import partial

import torch

from ..case import SMALL, Case, Known, Model, Part, Vision
from ..prediction import copied_layer_case
from ..saved import Saved, save_under_own_names
from ..vocabularies import DEEPSEEK3_SPLITS, ByteLevel

STEP = ByteLevel(
    splits=DEEPSEEK3_SPLITS,
    bos="<｜begin▁of▁sentence｜>",
    eos="<|im_end|>",
    pad="<｜▁pad▁｜>",
    specials=["<im_patch>", "<im_start>", "<im_end>", "<patch_start>", "<patch_end>", "<patch_newline>"],
    adds_bos=True,
)
# As the releases spell it, with one more item in each list for the prediction layer.
TEXT = {key: value for key, value in SMALL.items() if key != "num_key_value_heads"} | {
    "num_attention_groups": 2,
    "head_dim": 32,
    "attention_other_setting": {"attention_type": "sliding_attention", "num_attention_heads": 6},
    "sliding_window": 8,
    "layer_types": ["full_attention", "sliding_attention", "full_attention", "sliding_attention"],
    "rope_theta": [700.0, 90.0, 700.0, 90.0],
    "partial_rotary_factors": [0.5, 1.0, 0.5, 1.0],
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 2.0,
        "original_max_position_embeddings": 32,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
    },
    "yarn_only_types": ["full_attention"],
    "moe_layers_enum": "0,2",
    "moe_num_experts": 6,
    "moe_top_k": 2,
    "moe_intermediate_size": 32,
    "share_expert_dim": 48,
    "moe_router_scaling_factor": 3.0,
    "swiglu_limits": [0.0, 0.0, 0.7, 0.0],
    "swiglu_limits_shared": [1.1, 0.9, 0.0, 0.9],
    "num_nextn_predict_layers": 1,
}
TOWER = {"width": 32, "layers": 2, "heads": 2, "image_size": 112, "mlp_ratio": 1.5, "layer_norm_eps": 1e-3}
IMAGE = Vision(
    processor="Step3p7ImageProcessor",
    options={"size": {"height": 112, "width": 112}, "image_mean": [0.4, 0.5, 0.6]},
    width=112,
    height=112,
)


def add_prediction_layer(saved: Saved) -> None:
    saved.duplicate(r"^model\.layers\.1\.", "model.layers.3.")
    saved.add("model.layers.3.eh_proj.weight", 64, 128)
    saved.add("model.layers.3.transformer.shared_head.output.weight", 1024, 64)
    for norm in ("enorm", "hnorm", "transformer.shared_head.norm"):
        saved.add(f"model.layers.3.{norm}.weight", 64)


def as_version_3_5(saved: Saved) -> None:
    saved.config = TEXT | {"architectures": ["Step3p5ForCausalLM"], "model_type": "step3p5", "vocab_size": 1024}
    saved.remove("^vision_model|^vit_")
    add_prediction_layer(saved)


def smooth_when_shrinking(_: Model) -> None:
    torch.nn.functional.interpolate = partial(torch.nn.functional.interpolate, antialias=True)


STEP_3_7 = Case(
    name="step3.7",
    model="Step3p7ForConditionalGeneration",
    vocabulary=STEP,
    config={"text_config": TEXT, "vision_config": TOWER, "image_token_id": STEP.id("<im_patch>")},
    edit=add_prediction_layer,
    vision=IMAGE,
)
STEP_3_5 = replace(STEP_3_7, name="step3.5", edit=as_version_3_5, vision=None)
OTHER_TEXT = TEXT | {"partial_rotary_factors": [1.0, 0.5, 1.0, 0.5], "query_pre_attn_scalar": 50}

CASES = [
    STEP_3_7,
    replace(
        STEP_3_7,
        name="step3.7-renamed",
        config={**STEP_3_7.config, "text_config": OTHER_TEXT},
        edit=None,
        prepare=save_under_own_names,
    ),
    replace(
        STEP_3_7,
        name="step3.7-crops",
        config={**STEP_3_7.config, "vision_config": TOWER | {"image_size": 560, "layers": 1}},
        vision=replace(
            IMAGE, options={"size": {"height": 560, "width": 560}}, width=1008, height=504, color=(200, 30, 90)
        ),
        known=[Known(part=Part.IMAGE, reason="llama.cpp smooths a crop's positions", emulate=smooth_when_shrinking)],
    ),
    replace(STEP_3_5, aliases=["Step3p7FlashForCausalLM"]),
    copied_layer_case(
        STEP_3_5,
        layer=1,
        prefix="model.layers.3.",
        final_norm="transformer.shared_head.norm",
        head="transformer.shared_head.output",
    ),
]
