"""Mistral's own layout: params.json, consolidated.safetensors and tekken.json."""

import base64
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.integrations.mistral import convert_tekken_tokenizer

from .. import formats
from ..case import SMALL, Case, Model, rope
from ..saved import Saved
from ..vocabularies import TEKKEN_SPLIT, TRAINED_SIZE, VOCABULARY_SIZE, ByteLevel
from . import mistral4

SPECIALS = ["<unk>", "<s>", "</s>", "[INST]", "[IMG]", "[IMG_BREAK]", "[IMG_END]"]
NAMES = {
    r"^(language_model\.)?lm_head": "output",
    r"^(language_model\.)?model\.embed_tokens": "tok_embeddings",
    r"^(language_model\.)?model\.": "",
    r"^vision_tower": "vision_encoder",
    r"^multi_modal_projector\.linear_1": "vision_language_adapter.w_in",
    r"^multi_modal_projector\.linear_2": "vision_language_adapter.w_out",
    r"^multi_modal_projector\.norm": "pre_mm_projector_norm",
    r"^multi_modal_projector\.": "",
    r"input_layernorm": "attention_norm",
    r"post_attention_layernorm": "ffn_norm",
    r"_a_layernorm": "_a_norm",
    r"self_attn": "attention",
    r"mlp\.(?=gate\.|experts|shared)": "",
    r"mlp": "feed_forward",
    r"\.(q|k|v|o|q_a|q_b|kv_a|kv_b)_proj": r".w\1",
    r"gate_proj": "w1",
    r"down_proj": "w2",
    r"up_proj": "w3",
    r"weight_scale$": "qscale_weight",
}
TEXT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_kv_heads": "num_key_value_heads",
    "norm_eps": "rms_norm_eps",
}
SAME_KEYS = ["vocab_size", "head_dim", "max_position_embeddings", "q_lora_rank", "kv_lora_rank"]
SAME_KEYS += ["qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"]
EXPERT_KEYS = {
    "num_experts": "n_routed_experts",
    "num_experts_per_tok": "num_experts_per_tok",
    "expert_hidden_dim": "moe_intermediate_size",
    "first_k_dense_replace": "first_k_dense_replace",
    "num_shared_experts": "n_shared_experts",
    "routed_scale": "routed_scaling_factor",
    "num_expert_groups": "n_group",
    "num_expert_groups_per_tok": "topk_group",
}


@dataclass(frozen=True, kw_only=True)
class Tekken(ByteLevel):
    """A folder with tekken.json alone, against what transformers makes of that."""

    def id(self, special: str) -> int:
        return SPECIALS.index(special)

    def texts(self) -> list[str]:
        return super().texts()[:-1]

    def save(self, folder: Path) -> Any:
        self.write_model(folder)
        saved = Saved(folder)
        byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
        merges = saved.read_json("tokenizer.json")["model"]["merges"]
        tokens = [bytes([byte]) for byte in range(256)] + [bytes(map(byte_of.__getitem__, a + b)) for a, b in merges]
        encoded = [base64.b64encode(token).decode() for token in dict.fromkeys(tokens)]
        special_count = VOCABULARY_SIZE - TRAINED_SIZE + 20  # so that the last ranks are not used
        config = {"default_vocab_size": VOCABULARY_SIZE, "default_num_special_tokens": special_count, "version": "v13"}
        tekken = {
            "config": config | {"pattern": TEKKEN_SPLIT, "num_vocab_tokens": len(encoded)},
            "vocab": [{"rank": rank, "token_bytes": text, "token_str": None} for rank, text in enumerate(encoded)],
            "special_tokens": [{"rank": i, "token_str": text, "is_control": True} for i, text in enumerate(SPECIALS)],
        }
        saved.write_json("tekken.json", tekken)
        (folder / "tokenizer.json").unlink()
        tokenizer = convert_tekken_tokenizer(str(folder / "tekken.json"))
        tokenizer.add_bos_token = True  # as mistral_common starts every prompt
        return tokenizer


def params_of(config: dict[str, Any]) -> dict[str, Any]:
    text = config.get("text_config", config)
    turning = text["rope_parameters"]
    length = {"original_max_position_embeddings": turning["original_max_position_embeddings"]}
    params = {own: text[key] for own, key in TEXT_KEYS.items()} | {key: text.get(key) for key in SAME_KEYS}
    params["rope_theta"] = turning["rope_theta"]
    if "llama_4_scaling_beta" in turning:
        params["llama_4_scaling"] = length | {"beta": turning["llama_4_scaling_beta"]}
    betas = {"beta": turning.get("beta_fast", 32), "alpha": turning.get("beta_slow", 1)}
    params["yarn"] = length | betas | {"factor": turning["factor"], "apply_scale": "mscale" not in turning}
    if "n_routed_experts" in text:
        params["moe"] = {own: text[key] for own, key in EXPERT_KEYS.items()}
    if "vision_config" in config:
        params["vision_encoder"] = config["vision_config"] | {"spatial_merge_size": 2, "adapter_bias": False}
    return params


def split_experts(saved: Saved) -> None:
    for name in [name for name in saved.tensors if name.endswith("experts.gate_up_proj")]:
        stem = name.removesuffix("gate_up_proj")
        for i, (both, down) in enumerate(
            zip(saved.tensors.pop(name), saved.tensors.pop(stem + "down_proj"), strict=True)
        ):
            parts = zip(("gate", "up", "down"), (*both.chunk(2), down), strict=True)
            saved.tensors |= {f"{stem}{i}.{role}_proj.weight": part for role, part in parts}


def to_mistral(saved: Saved) -> None:
    split_experts(saved)
    config = saved.config
    for name in saved.tensors:
        if re.search(r"\.[qk]_proj\.weight$", name):
            heads = config["vision_config"] if "vision" in name else config.get("text_config", config)
            halves = saved.tensors[name].unflatten(0, (-1, 2, heads["head_dim"] // 2))
            saved.tensors[name] = halves.transpose(1, 2).flatten(0, 2)
    for pattern, replacement in NAMES.items():
        saved.tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in saved.tensors.items()}
    keep_only_params(saved, params_of(config))


def keep_only_params(saved: Saved, params: dict[str, Any]) -> None:
    saved.write_json("params.json", params)
    saved.weights_name, saved.config = "consolidated.safetensors", {}
    for name in ("config.json", "generation_config.json", "model.safetensors", "preprocessor_config.json"):
        (saved.folder / name).unlink(missing_ok=True)


def in_fp8_too(saved: Saved) -> None:
    FP8.edit(saved)
    to_mistral(saved)


def large4_in_blocks(saved: Saved) -> None:
    """transformers saves it under Mistral's names. Its own keys are those of mistral4.LARGE4."""
    params: dict[str, Any] = params_of(saved.config) | {
        "nope": "rope,nope,rope",
        "softmax_tanh_gating": 2.0,
        "kv_sharing": {"source_layers_str": "0,1,2,2,1,5"},
        "dsa": {"topk": 20, "n_heads": 16, "head_dim": 64, "match_nope": True},
        "quantization": {"qscheme_weight": "BLOCK", "block_size_out": 16, "block_size_in": 32},
    }
    params["dsa"]["sharing"] = "full,full,shared,full,shared,full"
    params["yarn"]["apply_scale"] = False
    for name in saved.matching(r"^layers\..*\.w[123]\.weight$"):
        weights = saved.tensors[name]
        scales = torch.randint(-2, 2, (weights.shape[0] // 16, weights.shape[1] // 32)).float().exp2()
        saved.tensors[name] = (weights / scales.repeat_interleave(16, 0).repeat_interleave(32, 1)).to(formats.E4M3)
        saved.tensors[name.removesuffix("weight") + "qscale_weight"] = scales
    keep_only_params(saved, params)


def round_for_blocks(model: Model) -> None:
    """To values that FP8 holds exactly under any of those scales."""
    for name, weights in model.model.language_model.state_dict().items():
        if ".mlp." in name and ".gate." not in name:
            weights.copy_((weights * 16).round().clamp(-7, 7) / 16)


FP8 = formats.Quantized({r"layers.*_proj(_with_mqa)?\.weight$": formats.tensor_fp8})
TEKKEN = Tekken(bos="<s>", eos="</s>", specials=SPECIALS[3:], chat_template=None)
CLIP_COLORS = {
    "image_mean": transformers.image_utils.OPENAI_CLIP_MEAN,
    "image_std": transformers.image_utils.OPENAI_CLIP_STD,
}
TOWER = mistral4.TOWER | {"image_token_index": TEKKEN.id("[IMG]"), "tie_word_embeddings": False}
MINISTRAL = SMALL | {
    "head_dim": 32,
    "rope_parameters": rope(kind="yarn", factor=8.0, original_max_position_embeddings=16, llama_4_scaling_beta=0.3),
}
SMALL4 = Case(
    name="mistral-layout-small4",
    model="Mistral3ForConditionalGeneration",
    vocabulary=TEKKEN,
    config={"text_config": mistral4.SMALL4 | {"model_type": "mistral4"}} | TOWER,
    edit=to_mistral,
    vision=replace(mistral4.IMAGE, options={"patch_size": 14} | CLIP_COLORS),
)

CASES = [
    SMALL4,
    replace(
        SMALL4,
        name="mistral-layout-fp8",
        model="Mistral4ForCausalLM",
        config=mistral4.SMALL4,
        edit=in_fp8_too,
        forward=FP8.forward,
        vision=None,
    ),
    Case(
        name="mistral-layout-dense", model="Ministral3ForCausalLM", vocabulary=TEKKEN, config=MINISTRAL, edit=to_mistral
    ),
    replace(next(case for case in mistral4.CASES if "large4" in case.name), name="mistral-large4", prepare=None),
    replace(
        SMALL4,
        name="mistral-layout-large4",
        model="MistralLarge4ForConditionalGeneration",
        config={"text_config": mistral4.LARGE4} | TOWER,
        prepare=round_for_blocks,
        edit=large4_in_blocks,
    ),
]
