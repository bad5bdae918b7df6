from tokenizers import pre_tokenizers

from ..case import SMALL, Case, rope
from ..vocabularies import ByteLevel

COHERE = ByteLevel(
    splits=[pre_tokenizers.Digits(individual_digits=True)],
    splits_as_gpt2=True,
    normalizes_nfc=True,
    bos="<BOS_TOKEN>",
    eos="<|END_OF_TURN_TOKEN|>",
    pad="<PAD>",
    adds_bos=True,
)
COMMAND = SMALL | {"layer_norm_eps": 1e-3, "logit_scale": 0.3, "rope_parameters": rope()}

CASES = [
    Case(name="command-r", model="CohereForCausalLM", vocabulary=COHERE, config=COMMAND),
    # llama.cpp expects norms of queries and keys from this depth on.
    Case(
        name="command-r-plus",
        model="CohereForCausalLM",
        vocabulary=COHERE,
        config=COMMAND | {"num_hidden_layers": 64, "use_qk_norm": True},
    ),
    Case(
        name="command-r7b",
        model="Cohere2ForCausalLM",
        vocabulary=COHERE,
        config=COMMAND | {"num_hidden_layers": 4, "sliding_window": 8},
    ),
]
