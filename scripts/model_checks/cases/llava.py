"""Towers that feed a language model of another family: LLaVA, Idefics 3, Command A Vision and Qwen2-VL."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from ..case import SMALL, Case, Known, Model, Part, Tensor, Vision, rope
from ..reference import image_features
from ..saved import Saved, save_under_own_names
from .cohere import COHERE, COMMAND
from .cohere2_moe import COHERE2_MOE, DENSE_FIRST, NORTH, NORTH_MINI, SIGMOID
from .llama import LLAMA2, LLAMA3, SMOLLM
from .mistral import MISTRAL, PIXTRAL_TOWER, TEKKEN
from .qwen import IMAGE_TOKENS, QWEN, QWEN2, QWEN3, drop_epsilon

COLORS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.25]}
TOWER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "image_size": 48,
    "patch_size": 8,
    "layer_norm_eps": 1e-2,
}
SIGLIP = TOWER | {"model_type": "siglip_vision_model"}
TILE = {"size": {"height": 48, "width": 48}}
LLAMA_TEXT = SMALL | {"model_type": "llama", "rope_parameters": rope()}
IDEFICS_MARKS = ["<fake_token_around_image>", "<global-img>", "<image>"]
COHERE_MARKS = ["<|START_OF_IMG|>", "<|END_OF_IMG|>", "<|IMG_LINE_BREAK|>"]


def with_row_ends(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    """llama.cpp counts the [IMG_BREAK] between two rows as part of the image."""
    sizes = torch.as_tensor(inputs["image_sizes"])
    rows = image_features(model, {**inputs, "image_sizes": sizes}).chunk(int(sizes[0, 0]) // 14)
    row_end = model.get_input_embeddings().weight[[TEKKEN.id("[IMG_BREAK]")]]
    return torch.cat([part for row in rows for part in (row, row_end)][:-1])


def without_overview(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    """The last tile is the whole image, which each side resizes."""
    pixels = inputs["pixel_values"]
    return image_features(model, {"pixel_values": pixels[..., :-1, :, :, :]})


def scaled_logits(model: Model, ids: Tensor) -> Tensor:
    """Unlike the classes of the language model alone, and Aya Vision's, this one leaves logit_scale out."""
    return model(input_ids=ids).logits * model.config.text_config.logit_scale


def as_first_published(saved: Saved) -> None:
    """Qwen2-VL's releases have a flat config, and their fine-tunes leave the tower's defaults out."""
    text = saved.config.pop("text_config")
    parameters = text.pop("rope_parameters")
    del text["model_type"]
    saved.config |= text | {"rope_theta": parameters["rope_theta"]}
    saved.config["rope_scaling"] = {"type": "mrope", "mrope_section": parameters["mrope_section"]}
    for key in ("hidden_act", "patch_size", "in_channels", "rope_parameters"):
        saved.config["vision_config"].pop(key, None)


def llava(name: str, vocabulary: Any, vision: Vision | None, **config: Any) -> Case:
    return Case(name=name, model="LlavaForConditionalGeneration", vocabulary=vocabulary, config=config, vision=vision)


SIGLIP_IMAGE = Vision(processor="SiglipImageProcessor", options=COLORS | TILE, width=48, height=48)
IDEFICS_SIZES = {"size": {"longest_edge": 144}, "max_image_size": {"longest_edge": 48}}
IDEFICS3 = Case(
    name="idefics3",
    model="Idefics3ForConditionalGeneration",
    vocabulary=replace(LLAMA3, specials=[*LLAMA3.specials, *IDEFICS_MARKS]),
    config={"text_config": LLAMA_TEXT, "vision_config": TOWER, "scale_factor": 3},
    vision=Vision(
        processor="Idefics3ImageProcessor",
        options=COLORS | IDEFICS_SIZES,
        width=144,
        height=96,
        embed=without_overview,
        rows=slice(24),
    ),
)
COMMAND_A_VISION = Case(
    name="command-a-vision",
    model="Cohere2VisionForConditionalGeneration",
    vocabulary=replace(COHERE, specials=COHERE_MARKS),
    config={
        "text_config": COMMAND | {"model_type": "cohere2", "num_hidden_layers": 4, "sliding_window": 8},
        "vision_config": SIGLIP,
        "downsample_factor": 3,
        "alignment_intermediate_size": 80,
    },
    forward=scaled_logits,
    vision=Vision(
        processor="Cohere2VisionImageProcessor",
        options=COLORS | TILE | {"max_patches": 6},
        width=144,
        height=96,
        embed=without_overview,
        rows=slice(24),
    ),
)

CASES = [
    Case(
        name="qwen2-vl",
        model="Qwen2VLForConditionalGeneration",
        vocabulary=QWEN,
        config={
            "text_config": SMALL | {"rope_parameters": rope(mrope_section=[2, 3, 3])},
            "vision_config": {"depth": 3, "embed_dim": 48, "hidden_size": 64, "num_heads": 3, "mlp_ratio": 2},
            **IMAGE_TOKENS,
        },
        edit=as_first_published,
        vision=Vision(processor="Qwen2VLImageProcessor", options=COLORS, width=168, height=112),
        known=[Known(part=Part.OUTPUT, reason="llama.cpp never reads the norms' epsilon", emulate=drop_epsilon)],
    ),
    llava(
        "pixtral",
        TEKKEN,
        Vision(
            processor="PixtralImageProcessor",
            options={"patch_size": 14, "size": {"longest_edge": 280}},
            width=70,
            height=42,
            embed=with_row_ends,
        ),
        text_config=MISTRAL | {"model_type": "mistral"},
        vision_config=PIXTRAL_TOWER,
        vision_feature_layer=-1,
        vision_feature_select_strategy="full",
    ),
    # Its tower is refused.
    llava(
        "llava-clip-text",
        LLAMA2,
        None,
        text_config=LLAMA_TEXT,
        vision_config=TOWER | {"model_type": "clip_vision_model"},
    ),
    llava(
        "llava-siglip",
        QWEN,
        SIGLIP_IMAGE,
        text_config=QWEN2 | {"model_type": "qwen2", "tie_word_embeddings": True},
        vision_config=SIGLIP | {"vision_use_head": False},
        vision_feature_layer=-1,
        vision_feature_select_strategy="full",
    ),
    replace(
        llava(
            "llava-two-layers",
            QWEN,
            SIGLIP_IMAGE,
            text_config=QWEN3 | {"model_type": "qwen3"},
            vision_config=SIGLIP,
            vision_feature_layer=[1, -2],
            vision_feature_select_strategy="full",
            multimodal_projector_bias=False,
        ),
        prepare=save_under_own_names,
    ),
    IDEFICS3,
    replace(
        IDEFICS3,
        name="smolvlm",
        model="SmolVLMForConditionalGeneration",
        vocabulary=replace(SMOLLM, specials=IDEFICS_MARKS),
        config={"text_config": LLAMA_TEXT, "vision_config": TOWER},
        vision=Vision(
            processor="SmolVLMImageProcessor",
            options=COLORS | IDEFICS_SIZES | {"do_image_splitting": False},
            width=120,
            height=72,
            color=(200, 90, 30),
            # llama.cpp has the image twice, as one tile and as the overview.
            rows=slice(9, None),
        ),
    ),
    COMMAND_A_VISION,
    replace(
        COMMAND_A_VISION,
        name="command-a-plus",
        vocabulary=replace(NORTH, specials=[*NORTH.specials, *COHERE_MARKS]),
        config={
            "text_config": COHERE2_MOE | DENSE_FIRST | SIGMOID | {"model_type": "cohere2_moe"},
            "vision_config": SIGLIP | {"vision_use_head": False},
            "alignment_intermediate_size": 96,
        },
        vision=replace(SIGLIP_IMAGE, processor="Cohere2VisionImageProcessor"),
        known=NORTH_MINI.known,
    ),
]
