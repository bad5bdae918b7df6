"""Quantized checkpoints, against transformers on the weights that they mean."""

from dataclasses import replace
from typing import Any

from .. import formats
from ..case import TOLERANCE, Case
from ..formats import Quantized
from . import deepseek, gemma4, qwen

# ggml rounds the input of a matrix of FP4 or FP8 to 8 bits.
KEPT_TOLERANCE = 6e-2
WIDE = {"hidden_size": 128, "intermediate_size": 192}
# Every expert is used, so that rounding cannot change the choice.
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 64, "norm_topk_prob": True}
DENSE = Case(name="", model="Qwen3ForCausalLM", vocabulary=qwen.QWEN, config=qwen.QWEN3 | WIDE)
SPARSE = replace(DENSE, model="Qwen3MoeForCausalLM", config=qwen.QWEN3 | WIDE | EXPERTS)
GEMMA4 = Case(
    name="",
    model="Gemma4ForCausalLM",
    vocabulary=gemma4.GEMMA4,
    config=gemma4.TEXT | gemma4.KEYS_AS_VALUES | gemma4.EXPERTS | {"top_k_experts": 6, "moe_intermediate_size": 64},
)
DEEPSEEK = Case(
    name="",
    model="DeepseekV3ForCausalLM",
    vocabulary=deepseek.DEEPSEEK,
    config=deepseek.DEEPSEEK_V3
    | WIDE
    | {"n_routed_experts": 4, "num_experts_per_tok": 4, "n_group": 1, "topk_group": 1, "moe_intermediate_size": 64},
)
MATRICES = r"(_proj|lm_head)\.weight$"
AUTO = ["--type", "auto"]


def compressed(*formats_of_groups: str) -> dict[str, Any]:
    weights = {"num_bits": 4, "type": "float"}
    groups = {name: {"format": f"{name}-pack-quantized", "weights": weights} for name in formats_of_groups}
    return {"quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups": groups}


def kept(name: str, base: Case, source: Quantized, arguments: list[str] = AUTO) -> Case:
    steps: dict[str, Any] = {"edit": source.edit, "forward": source.forward, "run": source.run}
    return replace(base, name=name, arguments=arguments, tolerance=KEPT_TOLERANCE, aliases=(), vision=None, **steps)


def decoded(name: str, base: Case, source: Quantized) -> Case:
    return replace(kept(name, base, source, ["--type", "f32", "--allow-requantize"]), tolerance=TOLERANCE)


MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
MIXED = {
    "quant_algo": "MIXED_PRECISION",
    "quantized_layers": {"self_attn": {"quant_algo": "FP8"}, "experts": {"quant_algo": "W4A16_NVFP4"}},
}
MIXED_PACKS = {r"self_attn.*_proj\.weight$": formats.tensor_fp8, r"experts.*\.weight$": formats.modelopt_nvfp4}
STACKS = ["ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"]

CASES = [
    kept(
        "nvfp4-modelopt",
        DENSE,
        Quantized({MATRICES: formats.modelopt_nvfp4}, MODELOPT, scales=["attn_q", "attn_output", "ffn_down", "output"]),
    ),
    kept("nvfp4-experts", SPARSE, Quantized({MATRICES: formats.compressed_nvfp4}, compressed("nvfp4"), scales=STACKS)),
    # Its experts are fused, and have learned scales of their own. Its unscaled attention magnifies rounding.
    replace(
        kept(
            "nvfp4-gemma4",
            GEMMA4,
            Quantized({r"experts\.": formats.modelopt_nvfp4}, MODELOPT, scales=["ffn_gate_up_exps"]),
        ),
        tolerance=2 * KEPT_TOLERANCE,
    ),
    # Its attention and head take no scales, so they are decoded.
    kept(
        "nvfp4-deepseek",
        DEEPSEEK,
        Quantized({MATRICES: formats.modelopt_nvfp4}, MODELOPT, scales=[*STACKS, "ffn_up_shexp"]),
    ),
    kept("nvfp4-mixed", SPARSE, Quantized(MIXED_PACKS, modelopt_config=MIXED, scales=STACKS)),
    kept(
        "fp8-kept",
        SPARSE,
        Quantized({MATRICES: formats.tensor_fp8}, {"quant_method": "fp8"}, scales=["attn_v", *STACKS]),
        ["--type", "f8_e4m3"],
    ),
    kept("mxfp4-experts", SPARSE, Quantized({r"experts.*\.weight$": formats.compressed_mxfp4}, compressed("mxfp4"))),
    decoded("nvfp4-decoded", SPARSE, Quantized({MATRICES: formats.compressed_nvfp4}, compressed("nvfp4"))),
    decoded("mixed-decoded", SPARSE, Quantized(MIXED_PACKS, modelopt_config=MIXED)),
    decoded("mxfp8", DENSE, Quantized({MATRICES: formats.mxfp8}, {"quant_method": "mxfp8"})),
]
