from ..case import F16_TOLERANCE, SMALL, Case, Output, Vision, rope
from ..vocabularies import VOCABULARY_SIZE, SentencePiece
from .bert import add_mean_pooling, mean_state

GEMMA = SentencePiece(
    tokenizer_class="GemmaTokenizer",
    bos="<bos>",
    eos="<eos>",
    pad="<pad>",
    specials=["<mask>", "<start_of_turn>", "<end_of_turn>", "<start_of_image>", "<end_of_image>"],
    adds_bos=True,
    adds_space_prefix=False,
)
GEMMA1 = SMALL | {"head_dim": 32, "rope_parameters": rope()}
GEMMA2 = GEMMA1 | {
    "query_pre_attn_scalar": 20,
    "sliding_window": 8,
    "attn_logit_softcapping": 3.0,
    "final_logit_softcapping": 4.0,
}
TWO_ROPES = {"full_attention": rope(kind="linear", factor=2.0), "sliding_attention": rope(90.0)}
GEMMA3 = GEMMA1 | {
    "num_hidden_layers": 6,
    "query_pre_attn_scalar": 20,
    "sliding_window": 8,
    "rope_parameters": TWO_ROPES,
}
SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 84,
    "patch_size": 14,
    "layer_norm_eps": 1e-3,
    "vision_use_head": False,
}
# llama.cpp has the first 20 layers with keys and values, and the first 10 sparse, built in.
GEMMA3N = GEMMA1 | {
    "num_hidden_layers": 25,
    "num_kv_shared_layers": 5,
    "sliding_window": 8,
    "vocab_size_per_layer_input": VOCABULARY_SIZE,
    "rope_parameters": {"full_attention": rope(), "sliding_attention": rope(90.0)},
}

CASES = [
    Case(name="gemma", model="GemmaForCausalLM", vocabulary=GEMMA, config=GEMMA1, tolerance=F16_TOLERANCE),
    Case(name="gemma2", model="Gemma2ForCausalLM", vocabulary=GEMMA, config=GEMMA2, tolerance=F16_TOLERANCE),
    Case(name="gemma3", model="Gemma3ForCausalLM", vocabulary=GEMMA, config=GEMMA3, tolerance=F16_TOLERANCE),
    Case(
        name="gemma3-vision",
        model="Gemma3ForConditionalGeneration",
        vocabulary=GEMMA,
        config={"text_config": GEMMA3, "vision_config": SIGLIP, "mm_tokens_per_image": 9},
        tolerance=F16_TOLERANCE,
        vision=Vision(
            processor="Gemma3ImageProcessor", options={"size": {"height": 84, "width": 84}}, width=84, height=84
        ),
    ),
    Case(
        name="embeddinggemma",
        model="Gemma3TextModel",
        vocabulary=GEMMA,
        config=GEMMA3 | {"use_bidirectional_attention": True},
        edit=add_mean_pooling,
        output=Output.POOLED,
        forward=mean_state,
        tolerance=F16_TOLERANCE,
    ),
    Case(name="gemma3n", model="Gemma3nForCausalLM", vocabulary=GEMMA, config=GEMMA3N, tolerance=F16_TOLERANCE),
]
