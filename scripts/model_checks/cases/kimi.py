from typing import Any

from ..case import SMALL, Case, Known, Part, Vision, rope
from ..saved import Saved
from ..vocabularies import O200K_SPLIT, ByteLevel

KIMI_SPLIT = r"[\p{Han}]+|" + O200K_SPLIT.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace(r"\n/]", r"\n]")
KIMI = ByteLevel(
    splits=[KIMI_SPLIT],
    bos="[BOS]",
    eos="<|im_end|>",
    specials=["<|media_begin|>", "<|media_content|>", "<|media_pad|>", "<|media_end|>"],
)
WHOLE_WORDS = Known(part=Part.TOKENS, reason="llama.cpp does not part Kimi's words at capitals")
# transformers fixes the epsilon of the latents' norms and of delta attention's, where llama.cpp has only the one.
LATENT = SMALL | {
    "num_key_value_heads": 4,
    "rms_norm_eps": 1e-6,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 8,
    "v_head_dim": 20,
}
EXPERTS = {
    "num_local_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "n_shared_experts": 2,
    "n_group": 2,
    "topk_group": 1,
    "routed_scaling_factor": 1.7,
}
DELTA = {"head_dim": 32, "num_heads": 4, "short_conv_kernel_size": 3, "kda_layers": [1, 3], "full_attn_layers": [2]}
LINEAR = LATENT | EXPERTS | {"linear_attn_config": DELTA}
MOON_VIT = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "pos_emb_height": 5,
    "pos_emb_width": 5,
}
K25 = {
    "text_config": LATENT | EXPERTS | {"q_lora_rank": 48, "first_k_dense_replace": 1, "rope_parameters": rope()},
    "vision_config": MOON_VIT,
    "projection_hidden_size": 32,
    "tie_word_embeddings": False,
}
COLORS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.25]}
K25_IMAGE = Vision(processor="Kimi_K25ImageProcessor", options=COLORS, width=168, height=112)


def respell(config: dict[str, Any], **spellings: str) -> None:
    for usual, published in spellings.items():
        config[published] = config.pop(usual)


def linear_as_published(saved: Saved) -> None:
    for key in ("layer_types", "mlp_layer_types", "linear_head_dim", "linear_num_heads", "linear_conv_kernel_dim"):
        del saved.config[key]
    saved.config |= {"first_k_dense_replace": 1, "mla_use_nope": True, "head_dim": 72}


def k25_as_published(saved: Saved) -> None:
    saved.config["architectures"] = ["KimiK25ForConditionalGeneration"]
    saved.rename(r"model\.blocks", "model.layers")
    saved.rename(r"encoder\.patch_embed", "patch_embed")
    saved.rename(r"^model\.mm_projector", "mm_projector")
    sizes = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    spellings = {key: f"vt_{key}" for key in sizes} | {key: f"init_{key}" for key in MOON_VIT if key not in sizes}
    respell(saved.config["vision_config"], **spellings)
    saved.write_json("preprocessor_config.json", {"media_proc_cfg": COLORS | {"in_patch_limit": 16384}})


def as_kimi_vl(saved: Saved) -> None:
    """Kimi-VL computes as K2.5 does, with other names."""
    k25_as_published(saved)
    saved.config["architectures"] = ["KimiVLForConditionalGeneration"]
    for ours, theirs in {"pre_norm": "pre_norm", r"proj\.0": "linear_1", r"proj\.2": "linear_2"}.items():
        saved.rename(rf"^mm_projector\.{ours}", f"multi_modal_projector.{theirs}")
    saved.write_json("preprocessor_config.json", COLORS | {"in_token_limit": 4096})


CASES = [
    # The image is as large as the grid of positions, which the two sides resample differently.
    Case(
        name="kimi-vl",
        model="Kimi_K25ForConditionalGeneration",
        vocabulary=KIMI,
        known=[WHOLE_WORDS],
        config=K25 | {"vision_config": MOON_VIT | {"pos_emb_height": 8, "pos_emb_width": 8}},
        edit=as_kimi_vl,
        vision=Vision(processor="Kimi_K25ImageProcessor", options=COLORS, width=112, height=112),
    ),
    Case(
        name="kimi-linear",
        model="KimiLinearForCausalLM",
        vocabulary=KIMI,
        known=[WHOLE_WORDS],
        config=LINEAR,
        edit=linear_as_published,
    ),
    Case(
        name="kimi-k2.5",
        model="Kimi_K25ForConditionalGeneration",
        aliases=["KimiK25ForConditionalGeneration"],
        vocabulary=KIMI,
        known=[WHOLE_WORDS],
        config=K25,
        vision=K25_IMAGE,
    ),
    Case(
        name="kimi-k2.5-published",
        model="Kimi_K25ForConditionalGeneration",
        vocabulary=KIMI,
        known=[WHOLE_WORDS],
        config=K25,
        edit=k25_as_published,
        vision=K25_IMAGE,
    ),
]
