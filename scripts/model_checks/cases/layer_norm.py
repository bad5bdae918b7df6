"""The older models: layer norms, fused projections, ALiBi and blocks whose halves run side by side."""

from typing import Any

from tokenizers import Regex, pre_tokenizers

from ..case import F16_TOLERANCE, SMALL, Case, Known, Part, rope
from ..saved import Saved
from ..vocabularies import LLAMA3_SPLIT, QWEN2_SPLIT
from .kimi import respell
from .llama import LLAMA2
from .llama_kin import DIGITS_APART, GPT2_RULES, byte_level
from .lora import ALL_LINEAR

BLOOM = byte_level(" ?[^(\\s|[.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c])]+")
FALCON = byte_level(
    pre_tokenizers.Punctuation("contiguous"),
    splits_as_gpt2=True,
    later_splits=[pre_tokenizers.Digits(), pre_tokenizers.Split(Regex("[0-9][0-9][0-9]"), "isolated")],
)
SPACE_RUNS = "|".join(rf"\s{{{count}}}(?!\S)" for count in (512, 256, 128, 64, 32, 16, 8, 4, "1,2")) + r"|\s{1}"
JAIS = byte_level(LLAMA3_SPLIT.replace(r"\s+(?!\S)|\s+", SPACE_RUNS))
FALCON_BYTES = Known(part=Part.TOKENS, reason="Falcon's tokenizer takes some bytes within a character for digits")

SIZES = {key: value for key, value in SMALL.items() if key != "rms_norm_eps"}
NORMED = SIZES | {"layer_norm_eps": 1e-3, "rope_parameters": rope()}
PARTIAL = NORMED | {"rope_parameters": rope(partial_rotary_factor=0.75)}
NEOX = {key: value for key, value in PARTIAL.items() if key != "num_key_value_heads"}
FALCON_SIZES = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4, "layer_norm_epsilon": 1e-3}
FALCON_TEXT = FALCON_SIZES | {"rope_parameters": rope()}
FALCON_GROUPED = FALCON_TEXT | {"new_decoder_architecture": True, "num_kv_heads": 2, "ffn_hidden_size": 96}
BIGCODE = {"n_embd": 64, "n_layer": 3, "n_head": 4, "n_positions": 128, "layer_norm_epsilon": 1e-3}


def with_gelu(name: str, model: str, config: dict[str, Any], **fields: Any) -> Case:
    fields = {"vocabulary": GPT2_RULES} | fields
    return Case(name=name, model=model, config=config, tolerance=F16_TOLERANCE, **fields)


def neox_as_published(saved: Saved) -> None:
    saved.unset("rope_parameters")
    saved.config |= {"rotary_emb_base": 700, "rotary_pct": 0.75}
    saved.tensors["embed_out.weight"] = saved.tensors.pop(saved.matching("^(lm_head|embed_out)")[0])
    for buffer in ("bias", "masked_bias", "rotary_emb.inv_freq"):
        saved.add(f"gpt_neox.layers.0.attention.{buffer}", 6)


def bloom_as_published(saved: Saved) -> None:
    respell(saved.config, hidden_size="n_embed", n_head="num_attention_heads")
    saved.rename(r"^transformer\.", "")


CASES = [
    with_gelu("gpt-neox", "GPTNeoXForCausalLM", NEOX, edit=neox_as_published),
    with_gelu(
        "gpt-neox-serial", "GPTNeoXForCausalLM", NEOX | {"use_parallel_residual": False, "attention_bias": False}
    ),
    with_gelu("lora-gpt-neox", "GPTNeoXForCausalLM", NEOX, adapter=ALL_LINEAR),
    # ALiBi's slopes follow another rule where the heads are no power of two.
    with_gelu(
        "bloom",
        "BloomForCausalLM",
        {"hidden_size": 96, "n_layer": 3, "n_head": 6, "layer_norm_epsilon": 1e-3},
        vocabulary=BLOOM,
        edit=bloom_as_published,
        aliases=["BloomModel"],
    ),
    with_gelu(
        "mpt",
        "MptForCausalLM",
        {"d_model": 96, "n_layers": 3, "n_heads": 6, "layer_norm_epsilon": 1e-3, "attn_config": {"clip_qkv": 1.5}},
        aliases=["MPTForCausalLM"],
    ),
    with_gelu("falcon", "FalconForCausalLM", FALCON_TEXT, vocabulary=FALCON, known=[FALCON_BYTES]),
    with_gelu("falcon-grouped", "FalconForCausalLM", FALCON_GROUPED),
    with_gelu(
        "falcon-2", "FalconForCausalLM", FALCON_GROUPED | {"num_ln_in_parallel_attn": 1, "tie_word_embeddings": False}
    ),
    with_gelu("falcon-ungrouped", "FalconForCausalLM", FALCON_TEXT | {"multi_query": False}),
    with_gelu("starcoder", "GPTBigCodeForCausalLM", BIGCODE | {"n_inner": 96}, vocabulary=DIGITS_APART),
    with_gelu("starcoder-ungrouped", "GPTBigCodeForCausalLM", BIGCODE | {"multi_query": False}),
    with_gelu("starcoder2", "Starcoder2ForCausalLM", SIZES | {"norm_epsilon": 1e-3, "rope_parameters": rope()}),
    with_gelu("starcoder2-unbiased", "Starcoder2ForCausalLM", SIZES | {"use_bias": False}),
    with_gelu("phi2", "PhiForCausalLM", PARTIAL),
    Case(name="stablelm", model="StableLmForCausalLM", vocabulary=GPT2_RULES, config=PARTIAL | {"use_qkv_bias": True}),
    Case(
        name="stablelm-parallel",
        model="StableLmForCausalLM",
        vocabulary=byte_level(QWEN2_SPLIT),
        config=PARTIAL | {"qk_layernorm": True, "use_parallel_residual": True},
    ),
    Case(name="jais2", model="Jais2ForCausalLM", vocabulary=JAIS, config=NORMED | {"num_key_value_heads": 4}),
    Case(
        name="jais2-unbiased",
        model="Jais2ForCausalLM",
        vocabulary=JAIS,
        config=NORMED | {"num_key_value_heads": 4, "attention_bias": False, "mlp_bias": False},
    ),
    Case(
        name="nemotron-4",
        model="NemotronForCausalLM",
        vocabulary=LLAMA2,
        config=PARTIAL | {"norm_eps": 1e-3, "attention_bias": True, "mlp_bias": True},
    ),
    Case(name="olmo", model="OlmoForCausalLM", vocabulary=GPT2_RULES, config=NORMED | {"clip_qkv": 1.5}),
]
