from dataclasses import replace

from ..appended_layer import with_prediction_layer
from ..case import SMALL, Case, Vision, rope
from ..saved import Saved
from ..sparse import DENSE_DRAFTS, INDEXER, LATENT, use_one_epsilon
from ..vocabularies import QWEN2_SPLIT, ByteLevel
from .deepseek import ROUTED_EXPERTS
from .glm import GLM

SOLAR = ByteLevel(splits=[QWEN2_SPLIT], bos="<|startoftext|>", eos="<|endoftext|>", specials=["<|calls|>", "<|flush|>"])
GROUPS = {"n_group": 4, "topk_group": 2, "norm_topk_prob": False}
TOWER = {"depth": 2, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "out_hidden_size": 64}
PIXELS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.25]}

GLM5 = Case(
    name="glm-5.2",
    model="GlmMoeDsaForCausalLM",
    vocabulary=GLM,
    config=LATENT
    | INDEXER
    | ROUTED_EXPERTS
    | {"num_hidden_layers": 5, "index_topk_pattern": "FSFSF", "rope_parameters": rope()},
    prepare=use_one_epsilon,
)
GLM5_NEXT = Case(
    name="glm-5.3-flash",
    model="Glm5NextForConditionalGeneration",
    vocabulary=GLM,
    config={
        "text_config": LATENT
        | INDEXER
        | ROUTED_EXPERTS
        | {"num_hidden_layers": 4, "qk_rope_head_dim": 0, "index_kpool": 4, "swiglu_limit": 0.8}
        | {"linear_head_dim": 32, "linear_num_heads": 4, "linear_conv_kernel_dim": 3, "linear_lower_bound": -3.0}
        | {"layer_types": ["linear_attention", "indexed_attention", "indexed_attention", "linear_attention"]}
        | {"indexer_types": ["full", "full", "shared", "full"], "mlp_layer_types": ["dense", *["sparse"] * 3]}
        | {"hc_sinkhorn_iters": 3, "hc_eps": 1e-2},
        "vision_config": TOWER | {"projection_intermediate_size": 80, "swiglu_limit": 0.8},
    },
    vision=Vision(processor="Glm5NextImageProcessor", options=PIXELS, width=168, height=112),
)


def with_period_of_indexers(saved: Saved) -> None:
    del saved.config["indexer_types"]


def as_published_with_draft(saved: Saved) -> None:
    """The delta attention's sizes in an object of their own, and a prediction layer, which has one stream."""
    text = saved.config["text_config"]
    keys = {"head_dim": "head_dim", "num_heads": "num_heads", "short_conv_kernel_size": "conv_kernel_dim"}
    text["linear_attn_config"] = {key: text.pop(f"linear_{flat}") for key, flat in keys.items()}
    text["linear_attn_config"]["gate_lower_bound"] = text.pop("linear_lower_bound")
    text["num_nextn_predict_layers"] = 1
    saved.duplicate(r"layers\.1\.(?!hc_)", "layers.4.")
    for name, shape in {"eh_proj": [64, 128], "enorm": [64], "hnorm": [64], "shared_head.norm": [64]}.items():
        saved.add(f"model.language_model.layers.4.{name}.weight", *shape)


CASES = [
    with_prediction_layer(
        Case(
            name="glm-4.7-flash-drafting",
            model="Glm4MoeLiteForCausalLM",
            vocabulary=GLM,
            config=LATENT | ROUTED_EXPERTS | {"rope_parameters": rope()},
            prepare=use_one_epsilon,
            arguments=["--prediction-layers"],
        )
    ),
    with_prediction_layer(replace(GLM5, known=[DENSE_DRAFTS])),
    replace(
        GLM5,
        name="glm-5.2-by-period",
        config={**GLM5.config, **GROUPS, "index_topk_pattern": None, "index_topk_freq": 2, "index_skip_topk_offset": 3},
        edit=with_period_of_indexers,
    ),
    GLM5_NEXT,
    replace(GLM5_NEXT, name="glm-5.3-flash-published", edit=as_published_with_draft, vision=None),
    replace(
        GLM5_NEXT,
        name="glm-5.3-flash-unbounded",
        config={
            "text_config": GLM5_NEXT.config["text_config"] | {"linear_lower_bound": None},
            "vision_config": GLM5_NEXT.config["vision_config"],
        },
        vision=None,
    ),
    Case(
        name="glm-4.5v",
        model="Glm4vMoeForConditionalGeneration",
        vocabulary=GLM,
        config={
            "text_config": SMALL
            | ROUTED_EXPERTS
            | {"head_dim": 32, "rope_parameters": rope(mrope_section=[2, 3, 3], partial_rotary_factor=0.5)},
            "vision_config": TOWER | {"image_size": 70, "attention_bias": True},
        },
        vision=Vision(processor="Glm4vImageProcessor", options=PIXELS, width=168, height=112),
    ),
    Case(
        name="solar-open",
        model="SolarOpenForCausalLM",
        vocabulary=SOLAR,
        config=SMALL
        | ROUTED_EXPERTS
        | GROUPS
        | {"first_k_dense_replace": 0, "head_dim": 32, "attention_bias": True}
        | {"rope_parameters": rope(kind="yarn", factor=2.0, original_max_position_embeddings=256)},
    ),
]
