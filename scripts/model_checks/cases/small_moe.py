"""Mixtures of experts whose lineages have few members."""

from typing import Any

from ..case import SMALL, Case, Model, rope
from ..saved import Saved
from ..sparse import INDEXER, LATENT
from ..vocabularies import LLAMA3_SPLIT, QWEN2_SPLIT
from .deepseek import ROUTED_EXPERTS
from .gemma4 import GEMMA4
from .llama import LLAMA2
from .llama_kin import DIGITS_APART, GPT2_RULES, HUNYUAN, PLAIN_YARN, TURNING, WIDE_HEADS, byte_level

QWEN_RULES = byte_level(QWEN2_SPLIT)
UNGROUPED = TURNING | {"num_key_value_heads": 4}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
WINDOWS: dict[str, Any] = {
    "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
    "sliding_window": 8,
}
DBRX = {
    "d_model": 64,
    "n_heads": 4,
    "n_layers": 3,
    "rope_parameters": rope(),
    "attn_config": {"kv_n_heads": 2, "clip_qkv": 1.5, "rope_theta": 700.0},
    "ffn_config": {"ffn_hidden_size": 96, "moe_num_experts": 6, "moe_top_k": 3},
}
DOTS3_SLIDING = {
    "swa_num_attention_heads": 2,
    "swa_num_key_value_heads": 2,
    "swa_q_lora_rank": 48,
    "swa_kv_lora_rank": 40,
    "swa_head_dim": 48,
    "swa_qk_nope_head_dim": 32,
    "swa_qk_rope_head_dim": 16,
    "swa_v_head_dim": 28,
    "swa_rope_theta": 300.0,
    "rope_theta": 700.0,
    "sliding_window_size": 8,
}
DOTS3 = (
    LATENT
    | ROUTED_EXPERTS
    | INDEXER
    | DOTS3_SLIDING
    | {"num_hidden_layers": 4, "head_dim": 40, "shared_experts_intermediate_size": 32}
)
ZAYA = {key: value for key, value in SMALL.items() if key != "intermediate_size"} | {
    "head_dim": 24,
    "num_experts": 4,
    "moe_intermediate_size": 32,
    "router_hidden_size": 20,
    "rope_parameters": {"hybrid": rope(partial_rotary_factor=0.5)},
}


def ernie_as_published(saved: Saved) -> None:
    saved.add("model.mtp_linear_proj.0.weight", 64, 128)
    saved.config["moe_layer_end_index"] = 2


def hunyuan_as_published(saved: Saved) -> None:
    saved.config |= {"moe_topk": [3] * 3, "moe_intermediate_size": [96] * 3, "num_shared_expert": [1] * 3}
    saved.config["attention_head_dim"] = saved.config.pop("head_dim")


def dbrx_as_published(saved: Saved) -> None:
    saved.unset("rope_parameters")


def dots3_as_published(saved: Saved) -> None:
    saved.unset("per_layer_config", "rope_parameters", "sliding_window", "mlp_layer_types")
    saved.config |= DOTS3_SLIDING | {"first_k_dense_replace": 1}
    saved.config["layer_types"] = [word.replace("indexed", "full") for word in saved.config["layer_types"]]
    saved.add("model.layers.4.eh_proj.weight", 64, 128)
    saved.add("model.mtp.embed_tokens.weight", 1024, 64)


def halve_shared_expert(model: Model) -> None:
    for layer in model.model.layers[1:]:
        layer.mlp.shared_expert_gate.weight.zero_()


def as_deepseek_moe(saved: Saved) -> None:
    """It is Qwen2-MoE without the shared expert's gate."""
    saved.remove("shared_expert_gate")
    saved.rename(r"shared_expert\.", "shared_experts.")
    for name in saved.matching(r"shared_experts\.down_proj"):
        saved.tensors[name] /= 2
    saved.config |= {
        "architectures": ["DeepseekForCausalLM"],
        "n_routed_experts": 6,
        "n_shared_experts": 2,
        "first_k_dense_replace": 1,
    }


def level_zaya_router(model: Model) -> None:
    """With biases as large as the scores, every token would make the same choice."""
    for layer in model.model.layers:
        layer.mlp.gate.balancing_biases.normal_(std=0.02)
        layer.self_attn.qk_norm.temp += 1


CASES = [
    Case(
        name="ernie-4.5-moe",
        model="Ernie4_5_MoeForCausalLM",
        vocabulary=LLAMA2,
        config=TURNING | {"moe_num_experts": 6, "moe_k": 3, "moe_intermediate_size": 32},
        edit=ernie_as_published,
    ),
    Case(
        name="hunyuan-moe",
        model="HunYuanMoEV1ForCausalLM",
        vocabulary=QWEN_RULES,
        config=HUNYUAN | {"num_experts": 6, "moe_topk": 3},
        edit=hunyuan_as_published,
    ),
    Case(
        name="dots1",
        model="Dots1ForCausalLM",
        vocabulary=QWEN_RULES,
        config=UNGROUPED | ROUTED_EXPERTS | {"head_dim": 24, "n_group": 4, "topk_group": 2, "norm_topk_prob": True},
    ),
    Case(name="dots3-note", model="Dots3NoteForCausalLM", vocabulary=QWEN_RULES, config=DOTS3),
    Case(
        name="dots3-note-published",
        model="Dots3NoteForCausalLM",
        vocabulary=QWEN_RULES,
        config=DOTS3,
        edit=dots3_as_published,
    ),
    Case(
        name="olmoe",
        model="OlmoeForCausalLM",
        vocabulary=GPT2_RULES,
        config=UNGROUPED | {"num_experts": 6, "num_experts_per_tok": 3},
    ),
    Case(
        name="dbrx", model="DbrxForCausalLM", vocabulary=byte_level(LLAMA3_SPLIT), config=DBRX, edit=dbrx_as_published
    ),
    Case(
        name="mellum",
        model="MellumForCausalLM",
        vocabulary=DIGITS_APART,
        config=WIDE_HEADS
        | EXPERTS
        | WINDOWS
        | {"rope_parameters": {"full_attention": PLAIN_YARN, "sliding_attention": rope(300.0)}},
    ),
    Case(
        name="flint",
        model="FlintForCausalLM",
        vocabulary=QWEN_RULES,
        config=WIDE_HEADS | EXPERTS | WINDOWS | {"mlp_only_layers": [0], "shared_expert_intermediate_size": 48},
    ),
    Case(name="zaya", model="ZayaForCausalLM", vocabulary=GEMMA4, config=ZAYA, prepare=level_zaya_router),
    Case(
        name="deepseek-moe",
        model="Qwen2MoeForCausalLM",
        vocabulary=QWEN_RULES,
        config=TURNING | EXPERTS | {"mlp_only_layers": [0], "shared_expert_intermediate_size": 64, "qkv_bias": False},
        prepare=halve_shared_expert,
        edit=as_deepseek_moe,
    ),
]
