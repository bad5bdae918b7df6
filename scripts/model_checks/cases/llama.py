from collections.abc import Mapping

from tokenizers import pre_tokenizers

from ..case import SMALL, Case, Known, Model, Part, Tensor, Vision, rope
from ..vocabularies import LLAMA3_SPLIT, O200K_SPLIT, ByteLevel, SentencePiece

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
SMOLLM = ByteLevel(
    splits=[pre_tokenizers.Digits(individual_digits=True)], splits_as_gpt2=True, bos="<|im_start|>", eos="<|im_end|>"
)
LLAMA4 = ByteLevel(
    splits=[O200K_SPLIT],
    ignore_merges=True,
    bos="<|begin_of_text|>",
    eos="<|eot|>",
    specials=["<|image_start|>", "<|image_end|>", "<|patch|>", "<|image|>"],
    adds_bos=True,
)
LLAMA4_TEXT = SMALL | {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "intermediate_size": 32,
    "intermediate_size_mlp": 96,
    "num_local_experts": 4,
    "rope_parameters": LLAMA3_ROPE,
}
LLAMA4_TOWER = {
    "hidden_size": 32,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 56,
    "norm_eps": 1e-3,
    "projector_input_dim": 48,
    "projector_output_dim": 48,
    "vision_output_dim": 48,
}


def llama4_image(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    return model.multi_modal_projector(model.vision_model(inputs["pixel_values"]).last_hidden_state)


def transpose_image(model: Model) -> None:
    model.multi_modal_projector.register_forward_hook(lambda _, inputs, rows: rows.unflatten(1, (2, 2)).transpose(1, 2))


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
    Case(
        name="smollm",
        model="LlamaForCausalLM",
        vocabulary=SMOLLM,
        config=SMALL | {"rope_parameters": rope(kind="yarn", factor=4.0, original_max_position_embeddings=128)},
    ),
    Case(
        name="llama4",
        model="Llama4ForCausalLM",
        vocabulary=LLAMA4,
        config=LLAMA4_TEXT | {"interleave_moe_layer_step": 2},
    ),
    Case(
        name="llama4-vision",
        model="Llama4ForConditionalGeneration",
        vocabulary=LLAMA4,
        config={"text_config": LLAMA4_TEXT, "vision_config": LLAMA4_TOWER},
        vision=Vision(
            processor="Llama4ImageProcessor",
            options={"size": {"height": 56, "width": 56}},
            width=56,
            height=56,
            embed=llama4_image,
        ),
        known=[Known(part=Part.IMAGE, reason="llama.cpp orders the tokens by columns", emulate=transpose_image)],
    ),
]
