from ..case import SMALL, Case, rope
from ..vocabularies import LLAMA3_SPLIT, ByteLevel, SentencePiece

LLAMA2 = SentencePiece(tokenizer_class="LlamaTokenizer", bos="<s>", eos="</s>", adds_bos=True)
LLAMA3 = ByteLevel(
    splits=[LLAMA3_SPLIT],
    ignore_merges=True,
    bos="<|begin_of_text|>",
    eos="<|eot_id|>",
    specials=["<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>"],
    adds_bos=True,
)
LLAMA3_ROPE = rope(
    kind="llama3", factor=8.0, low_freq_factor=1.5, high_freq_factor=3.0, original_max_position_embeddings=64
)

CASES = [
    Case(
        name="llama2",
        model="LlamaForCausalLM",
        aliases=["LLaMAForCausalLM"],
        vocabulary=LLAMA2,
        config=SMALL | {"rope_parameters": rope(kind="linear", factor=2.0), "attention_bias": True, "mlp_bias": True},
    ),
    Case(
        name="llama3",
        model="LlamaForCausalLM",
        vocabulary=LLAMA3,
        config=SMALL | {"head_dim": 32, "rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True},
    ),
]
