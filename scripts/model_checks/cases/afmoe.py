from tokenizers.pre_tokenizers import Digits

from ..case import SMALL, Case, rope
from ..vocabularies import DEEPSEEK3_SPLITS, ByteLevel

TRINITY = ByteLevel(
    splits=[
        Digits(individual_digits=False),
        r"\p{Nd}{1,510}(?=(?>\p{Nd}{510})*(?:\P{Nd}|$))|\G\p{Nd}{510}",
        r"\A\p{Nd}{1,2}(?=\p{Nd}{3}+\z)",
        r"\A\p{Nd}{3}|\G\p{Nd}{3}",
        r"(?:[\u4E00-\u9FFF\u3040-\u309F\u30A0-\u30FF\u3400-\u4DBF\uf900-\uFAFF\uFF65-\uFF9F\u2F00-\u2FDF]+"
        r"|[\u0E00-\u0E7F]+|[\u0E80-\u0EFF]+|[\u1780-\u17FF]+|[\u1000-\u109F\uAA60-\uAA7F\uA9E0-\uA9FF]+"
        r"|[\uAC00-\uD7AF\u1100-\u11FF]+)",
        DEEPSEEK3_SPLITS[-1],
    ],
    bos="<|begin_of_text|>",
    eos="<|im_end|>",
    adds_bos=True,
)
AFMOE = SMALL | {
    "num_hidden_layers": 5,
    "head_dim": 32,
    "rope_parameters": rope(),
    "sliding_window": 8,
    "num_dense_layers": 2,
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "route_scale": 2.8,
}

CASES = [
    Case(name="afmoe", model="AfmoeForCausalLM", vocabulary=TRINITY, config=AFMOE | {"mup_enabled": True}),
    Case(
        name="afmoe-tied-without-mup",
        model="AfmoeForCausalLM",
        vocabulary=TRINITY,
        config=AFMOE
        | {"tie_word_embeddings": True, "num_shared_experts": 1, "rope_parameters": rope(700, "yarn", factor=4.0)},
    ),
]
