from collections.abc import Mapping
from dataclasses import replace

import torch

from ..case import SMALL, Case, Model, Tensor, Vision, rope
from ..reference import image_features
from ..vocabularies import TEKKEN_SPLIT, ByteLevel
from .llama import LLAMA2

TEKKEN = ByteLevel(
    splits=[TEKKEN_SPLIT],
    ignore_merges=True,
    bos="<s>",
    eos="</s>",
    specials=["[INST]", "[/INST]", "[IMG]", "[IMG_BREAK]", "[IMG_END]"],
    adds_bos=True,
)
MISTRAL = SMALL | {"head_dim": 32, "sliding_window": None, "rope_parameters": rope()}
# The text passes the original context several times, so that the queries' growth shows.
MINISTRAL_ROPE = rope(
    kind="yarn",
    factor=32.0,
    original_max_position_embeddings=16,
    beta_fast=2.0,
    beta_slow=0.5,
    mscale=1.0,
    mscale_all_dim=1.0,
    llama_4_scaling_beta=0.3,
)
PIXTRAL_TOWER = {
    "model_type": "pixtral",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 280,
    "patch_size": 14,
    "hidden_act": "silu",
}


def pixtral_image(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    """llama.cpp counts the [IMG_BREAK] between two rows as part of the image."""
    sizes = torch.as_tensor(inputs["image_sizes"])
    rows = image_features(model, {**inputs, "image_sizes": sizes}).chunk(int(sizes[0, 0]) // 28)
    row_end = model.get_input_embeddings().weight[[TEKKEN.id("[IMG_BREAK]")]]
    return torch.cat([part for row in rows for part in (row, row_end)][:-1])


CASES = [
    Case(
        name="mistral", model="MistralForCausalLM", vocabulary=replace(LLAMA2, keeps_model_file=False), config=MISTRAL
    ),
    Case(name="mixtral", model="MixtralForCausalLM", vocabulary=LLAMA2, config=MISTRAL | {"num_local_experts": 5}),
    Case(
        name="ministral3",
        model="Ministral3ForCausalLM",
        vocabulary=TEKKEN,
        config=MISTRAL | {"rope_parameters": MINISTRAL_ROPE},
    ),
    Case(
        name="mistral3",
        model="Mistral3ForConditionalGeneration",
        vocabulary=TEKKEN,
        config={
            "text_config": MISTRAL | {"model_type": "mistral"},
            "vision_config": PIXTRAL_TOWER,
            "image_token_index": TEKKEN.id("[IMG]"),
            "multimodal_projector_bias": True,
            "tie_word_embeddings": False,
        },
        vision=Vision(
            processor="PixtralImageProcessor",
            options={"patch_size": 14, "size": {"longest_edge": 280}},
            width=112,
            height=84,
            embed=pixtral_image,
        ),
    ),
]
