from ..case import F16_TOLERANCE, SMALL, Case, Known, Model, Output, Part, rope
from ..vocabularies import O200K_SPLIT, ByteLevel

GPT2 = ByteLevel(tokenizer_class="GPT2Tokenizer", splits_as_gpt2=True, bos="<|endoftext|>", eos="<|endoftext|>")
HARMONY = ByteLevel(
    splits=[O200K_SPLIT],
    ignore_merges=True,
    bos="<|startoftext|>",
    eos="<|return|>",
    pad="<|endoftext|>",
    specials=["<|start|>", "<|end|>", "<|message|>", "<|channel|>", "<|call|>"],
)
GPT2_SIZES = {"n_embd": 64, "n_inner": 96, "n_layer": 3, "n_head": 4, "n_positions": 256, "layer_norm_epsilon": 1e-3}
GPT_OSS = SMALL | {"head_dim": 32, "num_local_experts": 6, "num_experts_per_tok": 2, "sliding_window": 8}
YARN = rope(kind="yarn", factor=4.0, original_max_position_embeddings=128)


def truncate_ramp(model: Model) -> None:
    model.config.rope_parameters["truncate"] = True
    model.model.rotary_emb = type(model.model.rotary_emb)(model.config)


CASES = [
    Case(name="gpt2", model="GPT2LMHeadModel", vocabulary=GPT2, config=GPT2_SIZES, tolerance=F16_TOLERANCE),
    Case(
        name="gpt2-headless",
        model="GPT2Model",
        vocabulary=GPT2,
        config=GPT2_SIZES,
        output=Output.TOKEN_EMBEDDINGS,
        tolerance=F16_TOLERANCE,
    ),
    Case(
        name="gpt-oss",
        model="GptOssForCausalLM",
        vocabulary=HARMONY,
        config=GPT_OSS | {"rope_parameters": YARN | {"truncate": False}},
        known=[Known(part=Part.OUTPUT, reason="llama.cpp ends YaRN's ramp at whole dimensions", emulate=truncate_ramp)],
    ),
]
