"""GLM-4.1V, EXAONE 4.5, MiniCPM-V 4.6, HunyuanOCR and PaddleOCR-VL."""

from dataclasses import replace

import torch

from ..case import SMALL, Case, Known, Model, Part, Tensor, Vision, rope
from ..saved import Saved, save_under_own_names
from ..vocabularies import DEEPSEEK3_SPLITS, ByteLevel
from .exaone_moe import K_EXAONE
from .glm import GLM
from .glm5 import PIXELS, TOWER
from .llama import LLAMA2, LLAMA3_ROPE
from .qwen import QWEN25_TOWER, QWEN35, QWEN35_TEXT

SIGLIP = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2}
ANY_SIZE = PIXELS | {"size": {"shortest_edge": 56 * 56, "longest_edge": 448 * 448}}


def flatten_config(saved: Saved) -> None:
    """As the first releases have it: no text_config, and RoPE in the keys of transformers 4."""
    text = saved.config.pop("text_config")
    scaling = text.pop("rope_parameters")
    text |= {key: scaling.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in scaling}
    saved.config = text | saved.config | {"rope_scaling": scaling}


def add_exaone_draft(saved: Saved) -> None:
    saved.config["text_config"] |= {"model_type": "exaone4_5_text", "num_nextn_predict_layers": 1}
    saved.duplicate(r"^model\.language_model\.layers\.0\.", "mtp.layers.0.")
    saved.add("mtp.fc.weight", 64, 128)


def as_published_hunyuan(saved: Saved) -> None:
    flatten_config(saved)
    scaling = saved.config["rope_scaling"]
    sections = scaling["mrope_section"]
    saved.config["rope_scaling"] = {"type": "xdrope", "alpha": scaling["alpha"], "xdrope_section": sections}
    saved.config |= {"pad_token_id": -1, "num_experts": 1, "use_qk_norm": True}


def as_published_paddle(saved: Saved) -> None:
    flatten_config(saved)
    saved.add("visual.vision_model.embeddings.packing_position_embedding.weight", 128, 32)
    saved.add("visual.vision_model.head.probe", 1, 1, 32)


def stretch_positions(model: Model) -> None:
    embeddings = model.model.vision_tower.embeddings
    side = embeddings.position_edge

    def resample(_: Tensor, height: int, width: int) -> Tensor:
        grid = embeddings.position_embedding.weight[1:].T.reshape(1, -1, side, side)
        factors = ((int(height) + 0.1) / side, (int(width) + 0.1) / side)
        return torch.nn.functional.interpolate(grid, scale_factor=factors, mode="bilinear").flatten(2).mT

    embeddings.interpolate_pos_encoding = resample


def smooth_positions(model: Model) -> None:
    embeddings = model.model.visual.vision_model.embeddings
    side = embeddings.num_grid_per_side

    def embed(pixel_values: Tensor, grid_thw: Tensor, **_: object) -> Tensor:
        grid = embeddings.position_embedding.weight.T.reshape(1, -1, side, side)
        positions = torch.nn.functional.interpolate(grid, grid_thw[0, 1:].tolist(), mode="bilinear", antialias=True)
        return embeddings.patch_embedding(pixel_values[0]).flatten(1) + positions[0].flatten(1).T

    embeddings.forward = embed


GLM4V = Case(
    name="glm-4.1v",
    model="Glm4vForConditionalGeneration",
    vocabulary=GLM,
    config={
        "text_config": SMALL | {"rope_parameters": rope(mrope_section=[2, 1, 1], partial_rotary_factor=0.5)},
        "vision_config": TOWER | {"image_size": 70},
    },
    edit=flatten_config,
    vision=Vision(processor="Glm4vImageProcessor", options=PIXELS, width=168, height=112),
)
EXAONE = Case(
    name="exaone-4.5",
    model="Exaone4_5_ForConditionalGeneration",
    vocabulary=replace(K_EXAONE, specials=["<vision>", "</vision>"]),
    config={
        "text_config": SMALL
        | {"model_type": "exaone4", "rope_parameters": LLAMA3_ROPE}
        | {"sliding_window": None, "layer_types": ["full_attention"] * 3},
        "vision_config": QWEN25_TOWER | {"num_heads": 4, "num_key_value_heads": 2},
    },
    edit=add_exaone_draft,
    # Wider than a window of the tower.
    vision=Vision(processor="Qwen2VLImageProcessor", options=ANY_SIZE, width=168, height=140),
)
MINICPM_SLICE = Vision(
    processor="MiniCPMV4_6ImageProcessor", options=PIXELS | {"scale_resolution": 336}, width=504, height=224
)
MINICPM = Case(
    name="minicpm-v-4.6",
    model="MiniCPMV4_6ForConditionalGeneration",
    vocabulary=replace(QWEN35, specials=[*QWEN35.specials, "<image>", "</image>", "<slice>", "</slice>"]),
    config={
        "text_config": QWEN35_TEXT | {"model_type": "qwen3_5_text"},
        "vision_config": SIGLIP | {"image_size": 980, "patch_size": 14},
        "insert_layer_id": 1,
        "tie_word_embeddings": True,
    },
    tolerance=3e-4,  # for the linear attention, which is Qwen3.5's
    vision=MINICPM_SLICE,
)
HUNYUAN = Case(
    name="hunyuan-ocr",
    model="HunYuanVLForConditionalGeneration",
    vocabulary=ByteLevel(splits=DEEPSEEK3_SPLITS, bos="<|begin|>", eos="<|end|>"),
    config={
        "text_config": SMALL
        | {"head_dim": 32, "rope_parameters": rope(kind="dynamic", alpha=7.0, factor=1.0, mrope_section=[5, 3, 4, 4])},
        "vision_config": SIGLIP | {"max_image_size": 192, "rms_norm_eps": 1e-3},
    },
    edit=as_published_hunyuan,
    vision=Vision(processor="HunYuanVLImageProcessor", options=ANY_SIZE, width=160, height=96),
    known=[Known(part=Part.IMAGE, reason="llama.cpp stretches positions by 0.1 patches", emulate=stretch_positions)],
)
PADDLE = Case(
    name="paddleocr-vl",
    model="PaddleOCRVLForConditionalGeneration",
    vocabulary=LLAMA2,
    config={
        "text_config": SMALL
        | {"head_dim": 32, "tie_word_embeddings": False, "rope_parameters": rope(mrope_section=[4, 6, 6])},
        "vision_config": SIGLIP | {"image_size": 76, "layer_norm_eps": 1e-3},
        "tie_word_embeddings": False,
    },
    edit=as_published_paddle,
    vision=Vision(processor="PaddleOCRVLImageProcessor", options=ANY_SIZE, width=168, height=112),
)

CASES = [
    GLM4V,
    EXAONE,
    MINICPM,
    replace(
        MINICPM,
        name="minicpm-v-4.6-4x",
        config={**MINICPM.config, "downsample_mode": "4x"},
        vision=replace(MINICPM_SLICE, options={**MINICPM_SLICE.options, "downsample_mode": "4x"}),
    ),
    HUNYUAN,
    replace(HUNYUAN, name="hunyuan-ocr-own-names", prepare=save_under_own_names, edit=None),
    PADDLE,
    replace(
        PADDLE,
        name="paddleocr-vl-small-image",
        config={**PADDLE.config, "vision_config": SIGLIP | {"image_size": 140}},
        prepare=save_under_own_names,
        edit=None,
        known=[Known(part=Part.IMAGE, reason="llama.cpp smooths positions that it shrinks", emulate=smooth_positions)],
    ),
]
