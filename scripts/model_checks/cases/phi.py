from dataclasses import replace

from ..case import SMALL, Case, rope
from ..vocabularies import O200K_SPLIT, ByteLevel
from .llama import LLAMA2

PHI3 = replace(LLAMA2, eos="<|endoftext|>", specials=["</s>", "<|end|>"], adds_bos=False)
PHI4_MINI = ByteLevel(splits=[O200K_SPLIT], eos="<|endoftext|>", specials=["<|end|>"])
LONG_ROPE = rope(
    kind="longrope",
    partial_rotary_factor=0.75,
    short_factor=[1.0, 1.1, 1.3, 1.6, 2.0, 2.5],
    long_factor=[1.2, 1.9, 3.0, 5.0, 8.0, 13.0],
)

CASES = [
    Case(
        name="phi3",
        model="Phi3ForCausalLM",
        vocabulary=PHI3,
        config=SMALL | {"original_max_position_embeddings": 512, "rope_parameters": rope()},
    ),
    # The text is longer than the original context, so that both sides take the long factors.
    Case(
        name="phi4-mini",
        model="Phi3ForCausalLM",
        vocabulary=PHI4_MINI,
        config=SMALL
        | {"original_max_position_embeddings": 32, "rope_parameters": LONG_ROPE, "tie_word_embeddings": True},
    ),
]
