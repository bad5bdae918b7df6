"""Dense models that differ from Llama in a few options."""

from typing import Any

from tokenizers import pre_tokenizers

from ..case import SMALL, Case, Known, Model, Part, rope
from ..saved import Saved
from ..vocabularies import DEEPSEEK3_SPLITS, LLAMA3_SPLIT, O200K_SPLIT, QWEN2_SPLIT, TEKKEN_SPLIT, ByteLevel
from .deepseek import LATENT_ATTENTION, YARN
from .llama import LLAMA2, LLAMA3, LLAMA3_ROPE


def byte_level(*splits: Any, **options: Any) -> ByteLevel:
    return ByteLevel(splits=splits, eos="<|endoftext|>", **options)


GPT2_RULES = byte_level(splits_as_gpt2=True)
DIGITS_APART = byte_level(pre_tokenizers.Digits(individual_digits=True), splits_as_gpt2=True)
SEED = byte_level(QWEN2_SPLIT.replace(r"[^\s\p{L}\p{N}]+[\r\n]*", r"[^\s\p{L}\p{N}\r\n]+"))
GLM = byte_level(LLAMA3_SPLIT, specials=["<|user|>", "<|observation|>"])
YOUTU = byte_level(
    "[\uac00-\ud7a3\u3131-\u318e]+|[\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a\uff1b\uff0c\u3001-\u303f"
    "\ufe30-\ufe4f]+|[\u3105-\u312f]+|[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    O200K_SPLIT.replace(r"\p{N}{1,3}", r"\p{N}"),
    ignore_merges=True,
)
MINICPM5 = byte_level(r"\p{N}{1,3}", LLAMA3_SPLIT.replace(r"\p{N}{1,3}", r"\p{N}+"), ignore_merges=True)
TURNING = SMALL | {"rope_parameters": rope()}
WIDE_HEADS = TURNING | {"head_dim": 24}
PLAIN_YARN = rope(kind="yarn", factor=4.0, original_max_position_embeddings=128)
HUNYUAN = WIDE_HEADS | {"rope_parameters": rope(kind="dynamic", alpha=7.0, factor=1.0)}
GLM_TEXT = SMALL | {"head_dim": 16, "rope_parameters": rope(partial_rotary_factor=0.75)}
MINICPM3_ROPE = rope(
    kind="longrope",
    original_max_position_embeddings=512,
    short_factor=[1.0, 1.1, 1.3, 1.6, 2.0, 2.5, 3.0, 4.0],
    long_factor=[1.0, 1.1, 1.3, 1.6, 2.0, 2.5, 3.0, 4.0],
)


def as_internlm3(saved: Saved) -> None:
    saved.unset("attention_bias", "mlp_bias")
    saved.config |= {
        "architectures": ["InternLM3ForCausalLM"],
        "model_type": "internlm3",
        "qkv_bias": True,
        "bias": True,
    }
    (saved.folder / "tokenizer.json").unlink()


def silence_deci_parts(model: Model) -> None:
    for layer in model.model.layers[1:3]:
        layer.self_attn.o_proj.weight.zero_()
    model.model.layers[2].mlp.down_proj.weight.zero_()


def as_deci(saved: Saved) -> None:
    """The second layer has no attention, and the third has nothing."""
    saved.remove(r"layers\.1\.(self_attn|input_layernorm)|layers\.2\.")
    attention = [{"n_heads_in_group": 2}, {"no_op": True}, {"no_op": True}, {"n_heads_in_group": 2}]
    networks = [{"ffn_mult": 1.3}, {"ffn_mult": 6.0}, {"no_op": True, "ffn_mult": None}, {"intermediate_size": 256}]
    saved.config |= {
        "architectures": ["DeciLMForCausalLM"],
        "block_configs": [{"attention": a, "ffn": f} for a, f in zip(attention, networks, strict=True)],
        "intermediate_size": None,
        "num_key_value_heads": None,
    }


def exaone_as_published(saved: Saved) -> None:
    saved.config["sliding_window_pattern"] = "LLLG"


CASES = [
    Case(
        name="smollm3",
        model="SmolLM3ForCausalLM",
        vocabulary=LLAMA3,
        config=SMALL | {"num_hidden_layers": 5, "rope_parameters": PLAIN_YARN},
    ),
    Case(name="seed-oss", model="SeedOssForCausalLM", vocabulary=SEED, config=WIDE_HEADS),
    Case(
        name="apertus",
        model="ApertusForCausalLM",
        vocabulary=byte_level(TEKKEN_SPLIT, ignore_merges=True),
        config=SMALL | {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "tie_word_embeddings": True},
    ),
    Case(
        name="arcee", model="ArceeForCausalLM", vocabulary=LLAMA3, config=WIDE_HEADS | {"rope_parameters": PLAIN_YARN}
    ),
    Case(
        name="ernie-4.5",
        model="Ernie4_5ForCausalLM",
        aliases=["Ernie4_5_ForCausalLM"],
        vocabulary=LLAMA2,
        config=WIDE_HEADS,
    ),
    Case(
        name="exaone4",
        model="Exaone4ForCausalLM",
        vocabulary=GPT2_RULES,
        config=SMALL | {"rope_parameters": LLAMA3_ROPE, "sliding_window": None, "layer_types": ["full_attention"] * 3},
    ),
    Case(
        name="exaone4-sliding",
        model="Exaone4ForCausalLM",
        vocabulary=GPT2_RULES,
        config=SMALL | {"num_hidden_layers": 64, "rope_parameters": LLAMA3_ROPE, "sliding_window": 8},
        edit=exaone_as_published,
        tolerance=1e-3,
    ),
    Case(name="glm-4-9b", model="GlmForCausalLM", vocabulary=GLM, config=GLM_TEXT),
    Case(name="glm-4-0414", model="Glm4ForCausalLM", vocabulary=GLM, config=GLM_TEXT | {"head_dim": 24}),
    Case(
        name="hunyuan-dense",
        model="HunYuanDenseV1ForCausalLM",
        vocabulary=byte_level(*DEEPSEEK3_SPLITS),
        config=HUNYUAN,
    ),
    Case(
        name="youtu",
        model="YoutuForCausalLM",
        vocabulary=YOUTU,
        known=[Known(part=Part.TOKENS, reason="llama.cpp does not part these words at capitals")],
        config=LATENT_ATTENTION | {"rope_parameters": YARN},
    ),
    Case(
        name="minicpm3",
        model="MiniCPM3ForCausalLM",
        vocabulary=LLAMA2,
        config=LATENT_ATTENTION | {"rope_parameters": MINICPM3_ROPE},
    ),
    Case(name="minicpm5", model="LlamaForCausalLM", vocabulary=MINICPM5, config=TURNING),
    Case(
        name="internlm3",
        model="LlamaForCausalLM",
        vocabulary=LLAMA2,
        config=WIDE_HEADS | {"attention_bias": True, "mlp_bias": True},
        edit=as_internlm3,
    ),
    Case(
        name="deci",
        model="LlamaForCausalLM",
        vocabulary=LLAMA3,
        config=SMALL | {"num_hidden_layers": 4, "intermediate_size": 256, "rope_parameters": LLAMA3_ROPE},
        prepare=silence_deci_parts,
        edit=as_deci,
    ),
]
