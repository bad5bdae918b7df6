from dataclasses import replace

import torch

from .. import formats
from ..case import SMALL, Case, Tensor, Vision
from ..saved import Saved
from ..vocabularies import O200K_SPLIT, ByteLevel
from .formats import MODELOPT, decoded, kept
from .kimi import COLORS, respell

INKLING = ByteLevel(
    splits=[O200K_SPLIT], ignore_merges=True, eos="<|content_model_end_sampling|>", specials=["<|content_image|>"]
)
# Small enough for every clip, cap, window and scale to take effect.
TEXT = SMALL | {
    "intermediate_size": 32,
    "num_hidden_layers": 5,
    "unpadded_vocab_size": 1000,
    "layer_types": ["hybrid_sliding", "hybrid", "hybrid_sliding", "hybrid_sliding", "hybrid"],
    "head_dim": 16,
    "swa_head_dim": 24,
    "swa_num_attention_heads": 6,
    "swa_num_key_value_heads": 3,
    "sliding_window_size": 12,
    "d_rel": 8,
    "rel_extent": 20,
    "log_scaling_n_floor": 10,
    "log_scaling_alpha": 0.3,
    "conv_kernel_size": 3,
    "qk_l2_clip_threshold": 2.0,
    "rel_l2_clip_threshold": 0.8,
    "n_layers_per_attn_res_block": 2,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "route_scale": 2.5,
    "mlp_gate_softcap": 1.5,
    "mlp_up_softcap": 2.0,
    "final_logit_softcapping": 3.0,
}
TOWER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "patch_size": 10,
    "posemb_grid_size": 5,
    "projection_hidden_dim": 48,
    "projector_bias": True,
    "text_hidden_size": 64,
    "layer_norm_eps": 1e-3,
}
IMAGE = Vision(
    processor="Inkling2ImageProcessor", options=COLORS | {"size": {"height": 20, "width": 20}}, width=80, height=60
)


def as_published(saved: Saved) -> None:
    text = saved.config["text_config"]
    text["local_layer_ids"] = [i for i, word in enumerate(text.pop("layer_types")) if word == "hybrid_sliding"]
    respell(
        text,
        conv_kernel_size="sconv_kernel_size",
        max_position_embeddings="model_max_length",
        moe_intermediate_size="intermediate_size",
    )
    respell(saved.config["vision_config"], patch_size="native_patch_size", spatial_merge_size="adapter_merge_size")
    saved.add("model.mtp.layers.0.input_proj.weight", 64, 128)


def loop_as_published(saved: Saved) -> None:
    text = saved.config["text_config"]
    names = {
        "core_start": "layer_index_start",
        "core_end": "layer_index_end",
        "num_passes": "num_passes",
        "gate_rank": "gate_rank",
    }
    text["loop_config"] = {own: text.pop(f"loop_{usual}") for own, usual in names.items()}


def nvfp4_experts(name: str, weights: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    packed, scales, second, values = (torch.stack(part) for part in zip(*map(formats.nvfp4, weights), strict=True))
    peaks = {f"{name}_amax": second * 1500, f"{name}_outer_scale_denominator": torch.tensor([1500.0])}
    return {name: packed, f"{name}_scale": scales, **peaks}, values


def mxfp8_experts(name: str, weights: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    stored, values = formats.mxfp8(name, weights)
    return {key.removesuffix("_inv"): tensor for key, tensor in stored.items()}, values


def published_experts(*scales: str) -> formats.Quantized:
    packs = {r"layers\.[0-3]\..*w(13|2)_weight$": nvfp4_experts, r"layers\.4\..*w(13|2)_weight$": mxfp8_experts}
    return formats.Quantized(packs, MODELOPT, scales=scales)


PLAIN = Case(name="inkling-2", model="Inkling2ForCausalLM", vocabulary=INKLING, config=TEXT)
# Every expert is used, so that rounding cannot change the choice.
WIDE = replace(PLAIN, config=TEXT | {"intermediate_size": 64, "num_experts_per_tok": 6})
LOOP = {"num_hidden_layers": 7, "layer_types": ["hybrid_sliding", "hybrid"] * 3 + ["hybrid"]} | {
    "loop_layer_index_start": 2,
    "loop_layer_index_end": 6,
    "loop_num_passes": 3,
    "loop_gate_rank": 12,
    "rms_norm_eps": 1e-6,
}
LOOPED = replace(PLAIN, name="inkling-2-loop", model="Inkling2LoopForCausalLM", config=TEXT | LOOP)
# One layer runs twice, since each pass adds to the rounding.
SHORT_LOOP = {
    "n_layers_per_attn_res_block": 1,
    "loop_layer_index_start": 2,
    "loop_layer_index_end": 3,
    "loop_num_passes": 2,
    "rms_norm_eps": 1e-6,
}

CASES = [
    PLAIN,
    decoded("inkling-2-decoded", WIDE, published_experts()),
    kept("inkling-2-kept", WIDE, published_experts("ffn_gate_up_exps", "ffn_down_exps")),
    LOOPED,
    kept(
        "inkling-2-loop-kept",
        replace(LOOPED, config={**WIDE.config, **SHORT_LOOP}),
        published_experts("ffn_gate_up_exps", "ffn_down_exps"),
    ),
    Case(
        name="inkling-2-loop-vision",
        model="Inkling2LoopForConditionalGeneration",
        vocabulary=INKLING,
        config={"text_config": TEXT | LOOP, "vision_config": TOWER},
        edit=loop_as_published,
        vision=IMAGE,
    ),
    Case(
        name="inkling-2-vision",
        model="Inkling2ForConditionalGeneration",
        vocabulary=INKLING,
        config={"text_config": TEXT, "vision_config": TOWER},
        edit=as_published,
        vision=IMAGE,
    ),
]
