import torch

from ..case import SMALL, Case, rope
from ..prediction import copied_layer_case
from ..saved import Saved
from ..vocabularies import ByteLevel
from .kimi import EXPERTS, LATENT, respell

LING_SPLIT = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
LING = ByteLevel(splits=[LING_SPLIT], normalizes_nfc=True, eos="<|role_end|>", pad="<|endoftext|>")
LING_3 = {
    **LATENT,
    **EXPERTS,
    "num_hidden_layers": 4,
    "head_dim": 32,
    "layer_group_size": 2,
    "short_conv_kernel_size": 3,
    "kda_lower_bound": -3.0,
    "first_k_dense_replace": 1,
    "expert_swiglu_limit_list": [0, 0, 0.5, 1],
    "share_expert_swiglu_limit_list": [0, 0.7, 0, 0.4],
    "num_mtp_layers": 0,
    "rope_parameters": rope(),
}
LING_2_NAMES = {
    "self_attn": "attention",
    "o_proj": "dense",
    "q_norm": "query_layernorm",
    "k_norm": "key_layernorm",
    "embed_tokens": "word_embeddings",
    "e_score_correction_bias": "expert_bias",
}
YARN = rope(kind="yarn", factor=4.0, original_max_position_embeddings=128)


def add_prediction_layer(saved: Saved) -> None:
    count, hidden = saved.config["num_hidden_layers"], saved.config["hidden_size"]
    saved.duplicate(rf"layers\.{count - 1}\.", f"layers.{count}.")
    saved.add(f"model.layers.{count}.eh_proj.weight", hidden, 2 * hidden)
    for norm in ("enorm", "hnorm", "final_layernorm"):
        saved.add(f"model.layers.{count}.{norm}.weight", hidden)
    saved.config["num_nextn_predict_layers"] = 1


def as_ling_2(saved: Saved) -> None:
    """transformers has no Ling 2, but GLM-4 MoE with norms on its queries and keys computes the same."""
    for name in saved.matching("q_proj"):
        parts = [saved.tensors.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        saved.tensors[name.replace("q_proj", "query_key_value")] = torch.cat(parts)
    for glm, ling in LING_2_NAMES.items():
        saved.rename(glm, ling)
    saved.config["architectures"] = ["BailingMoeV2ForCausalLM"]
    respell(saved.config, n_routed_experts="num_experts", n_shared_experts="num_shared_experts")
    add_prediction_layer(saved)


def ling_3_as_published(saved: Saved) -> None:
    config = saved.config
    config |= {"architectures": ["BailingMoeV3ForCausalLM"], "partial_rotary_factor": 0.25}
    respell(
        config,
        linear_head_dim="head_dim",
        num_expert_group="n_group",
        num_experts_per_token="num_experts_per_tok",
        moe_renormalize="norm_topk_prob",
        model_max_length="max_position_embeddings",
    )
    for key in ("layer_types", "mlp_layer_types", "linear_num_heads", "linear_conv_kernel_dim"):
        del config[key]
    add_prediction_layer(saved)


CASES = [
    Case(
        name="ling-2",
        model="Glm4MoeForCausalLM",
        vocabulary=LING,
        config=SMALL
        | EXPERTS
        | {"head_dim": 16, "use_qk_norm": True, "rope_parameters": rope(partial_rotary_factor=0.5)},
        edit=as_ling_2,
    ),
    Case(
        name="ling-3",
        model="BailingHybridForCausalLM",
        aliases=["BailingMoeV3ForCausalLM"],
        vocabulary=LING,
        config=LING_3 | {"q_lora_rank": 48, "rope_parameters": YARN},
    ),
    Case(
        name="ling-3-published",
        model="BailingHybridForCausalLM",
        vocabulary=LING,
        config=LING_3,
        edit=ling_3_as_published,
        seed=1,
    ),
    copied_layer_case(
        Case(
            name="ling-3",
            model="BailingHybridForCausalLM",
            vocabulary=LING,
            config=LING_3 | {"expert_swiglu_limit_list": None, "share_expert_swiglu_limit_list": None},
            edit=add_prediction_layer,
        ),
        layer=3,
        prefix="model.layers.4.",
        final_norm="final_layernorm",
    ),
]
