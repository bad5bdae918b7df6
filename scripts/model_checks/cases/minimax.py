from ..case import SMALL, Case, rope
from ..vocabularies import O200K_SPLIT, ByteLevel

MINIMAX = ByteLevel(splits=[O200K_SPLIT], normalizes_nfc=True, bos="]~!b[", eos="[e~[", added=["<think>", "</think>"])

CASES = [
    Case(
        name="minimax-m2",
        model="MiniMaxM2ForCausalLM",
        vocabulary=MINIMAX,
        config=SMALL
        | {
            "head_dim": 32,
            "num_local_experts": 6,
            "num_experts_per_tok": 2,
            "rope_parameters": rope(partial_rotary_factor=0.5),
        },
    ),
]
