from ..case import SMALL, Case, rope
from ..vocabularies import LLAMA3_SPLIT, ByteLevel

DOLMA = ByteLevel(splits=[LLAMA3_SPLIT], eos="<|endoftext|>", pad="<|pad|>")
OLMO3 = SMALL | {
    "num_hidden_layers": 4,
    "sliding_window": 8,
    "rope_parameters": {
        "full_attention": rope(kind="yarn", factor=4.0, original_max_position_embeddings=128),
        "sliding_attention": rope(),
    },
}

CASES = [
    Case(name="olmo2", model="Olmo2ForCausalLM", vocabulary=DOLMA, config=SMALL | {"rope_parameters": rope()}),
    Case(name="olmo3", model="Olmo3ForCausalLM", vocabulary=DOLMA, config=OLMO3),
]
