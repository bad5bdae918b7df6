from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..case import F16_TOLERANCE, Case, Model, Output, Tensor
from ..runtime import Runtime
from ..saved import Saved, random_tensor
from ..vocabularies import TEXT, SentencePiece

REPLY = 40


@dataclass(frozen=True, kw_only=True)
class Unigram(SentencePiece):
    def texts(self) -> list[str]:
        # Of two ways to cut a run of one character, which score the same, each side may take another.
        return [*(line for line in TEXT.splitlines() if line.strip()), "Fill <extra_id_0> and <extra_id_3>"]


T5 = Unigram(
    tokenizer_class="T5Tokenizer",
    eos="</s>",
    pad="<pad>",
    model_file="spiece.model",
    chat_template=None,
    settings={"extra_ids": 4},
    training={
        "model_type": "unigram",
        "vocab_size": 600,
        "hard_vocab_limit": False,
        "byte_fallback": False,
        "normalization_rule_name": "nmt_nfkc",
        "remove_extra_whitespaces": True,
    },
)
SIZES = {
    "d_model": 64,
    "d_kv": 8,
    "d_ff": 96,
    "num_layers": 3,
    "num_heads": 4,
    "relative_attention_num_buckets": 20,
    "layer_norm_epsilon": 1e-3,
    "decoder_start_token_id": 5,
}
GATED = SIZES | {"feed_forward_proj": "gated-gelu"}


def reply_logits(model: Model, ids: Tensor) -> Tensor:
    start = torch.tensor([[model.config.decoder_start_token_id]])
    return model(input_ids=ids, decoder_input_ids=torch.cat([start, ids[:, -REPLY:]], dim=1)).logits


def run_reply(gguf: Path, ids: list[int]) -> Any:
    return Runtime(gguf).reply_logits(ids, ids[-REPLY:])


def soften_attention(model: Model) -> None:
    """T5 does not scale its scores, and trained queries are small to match."""
    for name, weight in model.state_dict().items():
        if name.endswith(".q.weight"):
            weight *= model.config.d_kv**-0.5


def give_own_head(model: Model) -> None:
    soften_attention(model)
    model.lm_head.weight = torch.nn.Parameter(random_tensor(*model.lm_head.weight.shape))


def as_published_flan(saved: Saved) -> None:
    saved.config.pop("scale_decoder_outputs", None)
    saved.config["tie_word_embeddings"] = False
    for stack in ("encoder", "decoder"):
        saved.tensors[f"{stack}.embed_tokens.weight"] = saved.tensors["shared.weight"]


def as_published_mt5(saved: Saved) -> None:
    as_published_flan(saved)
    (saved.folder / "tokenizer.json").unlink()


translator = partial(
    Case, vocabulary=T5, prepare=soften_attention, forward=reply_logits, run=run_reply, tolerance=F16_TOLERANCE
)

CASES = [
    translator(
        name="t5",
        model="T5ForConditionalGeneration",
        aliases=["T5WithLMHeadModel"],
        config=SIZES | {"num_decoder_layers": 2},
        token_count=150,
    ),
    translator(
        name="flan-t5",
        model="T5ForConditionalGeneration",
        config=GATED | {"tie_word_embeddings": False},
        prepare=give_own_head,
        edit=as_published_flan,
    ),
    translator(
        name="mt5", model="MT5ForConditionalGeneration", config=GATED, prepare=give_own_head, edit=as_published_mt5
    ),
    translator(name="umt5", model="UMT5ForConditionalGeneration", config=GATED | {"tie_word_embeddings": False}),
    *(
        Case(
            name=name,
            model=model,
            aliases=aliases,
            vocabulary=T5,
            config=GATED,
            prepare=soften_attention,
            output=Output.TOKEN_EMBEDDINGS,
            tolerance=F16_TOLERANCE,
        )
        for name, model, aliases in [
            ("t5-encoder", "T5EncoderModel", ["MT5EncoderModel"]),
            ("umt5-encoder", "UMT5EncoderModel", []),
        ]
    ),
]
