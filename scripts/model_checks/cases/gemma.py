from dataclasses import replace

from ..case import F16_TOLERANCE, SMALL, Case, Known, Model, Output, Part, Vision, rope
from ..saved import Saved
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


def damp_gemma3n(model: Model) -> None:
    """At full size, 25 random layers would blow the error of ggml's GELU up."""
    for name, weights in model.named_parameters():
        if ".post_" in name or "prediction_coefs" in name or "correction_coefs" in name:
            weights *= 0.1
        if "q_norm" in name:
            weights *= 0.2


def widen_deviation(model: Model) -> None:
    for layer in model.model.layers:
        width = layer.mlp.intermediate_size
        layer.mlp.std_multiplier *= (width / (width - 1)) ** 0.5


def add_gemma3n_towers(saved: Saved) -> None:
    """transformers builds the vision tower only with timm, and togguf leaves both towers out."""
    saved.rename(r"^model\.", "model.language_model.")
    for module in ("vision_tower.timm_model", "embed_vision", "audio_tower", "embed_audio"):
        saved.add(f"model.{module}.weight", 8, 8)
    architectures = ["Gemma3nForConditionalGeneration"]
    saved.config = {"architectures": architectures, "model_type": "gemma3n", "text_config": saved.config}


GEMMA3N_CASE = Case(
    name="gemma3n",
    model="Gemma3nForCausalLM",
    vocabulary=GEMMA,
    config=GEMMA3N,
    prepare=damp_gemma3n,
    tolerance=F16_TOLERANCE,
    known=[Known(part=Part.OUTPUT, reason="llama.cpp divides the gates' variance by n - 1", emulate=widen_deviation)],
)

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
    GEMMA3N_CASE,
    replace(GEMMA3N_CASE, name="gemma3n-towers", edit=add_gemma3n_towers, aliases=["Gemma3nForConditionalGeneration"]),
]
