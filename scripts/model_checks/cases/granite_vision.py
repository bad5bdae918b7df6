import ctypes
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import llama_cpp as llama
import numpy as np
import torch

from ..case import Case, Model, Tensor, Vision
from ..runtime import Runtime, copy_of, require
from ..saved import Saved
from .granite import GRANITE_4, SCALED
from .llava import COLORS, SIGLIP

GRIDS = [[32, 32], [32, 96], [64, 96]]
# The layers that have a projector. They are in another order in the config, and one spatial projector has none.
LAYERS = [0, 1, 2, 4, 5, 6]
CONFIG = {
    "text_config": SCALED | {"num_hidden_layers": 7},
    "vision_config": SIGLIP | {"hidden_size": 128, "image_size": 32, "patch_size": 4, "layer_norm_eps": 1e-6},
    "qformer_config": {
        "num_hidden_layers": 1,
        "intermediate_size": 48,
        "cross_attention_frequency": 1,
        "use_qformer_text_input": False,
    },
    "vision_feature_select_strategy": "full",
    "image_grid_pinpoints": GRIDS,
    "downsample_rate": "2/4",
    "deepstack_layer_map": [[1, 5], [-1, 0], [-2, 2]],
    "spatial_vision_layer": 2,
    "spatial_target_layers": [6, 1, 4],
}
# The overview comes first, and each side resizes it.
OVERVIEW_TOKENS = 16


def tiles_by_layer(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    streams = model.model.get_image_features(inputs["pixel_values"], inputs["image_sizes"]).deepstack_features
    by_layer = {layer: torch.cat(list(rows)) for layer, rows in streams}
    return torch.cat([by_layer[layer] for layer in LAYERS], dim=-1)[OVERVIEW_TOKENS:]


def random_streams(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, len(LAYERS), 64), dtype=np.float32)


def logits_of_streams(model: Model, ids: Tensor) -> Tensor:
    streams = torch.from_numpy(random_streams(ids.shape[1]))
    states = model.model.language_model(
        inputs_embeds=torch.zeros(*ids.shape, 64),
        vision_mask=torch.ones(*ids.shape, 1, dtype=torch.bool),
        deepstack_features=dict(zip(LAYERS, streams.unbind(1), strict=True)),
    )
    return model.lm_head(states.last_hidden_state) / model.config.text_config.logits_scaling


def run_streams(gguf: Path, ids: list[int]) -> np.ndarray:
    runtime, streams = Runtime(gguf), random_streams(len(ids))
    require(llama.llama_model_n_embd_inp(runtime.model) == streams[0].size, "take every stream")
    context = runtime.new_context(len(ids))
    batch = llama.llama_batch_init(len(ids), streams[0].size, 1)
    batch.n_tokens = len(ids)
    ctypes.memmove(batch.embd, streams.ctypes.data, streams.nbytes)
    for index in range(len(ids)):
        batch.pos[index], batch.n_seq_id[index], batch.seq_id[index][0], batch.logits[index] = index, 1, 0, 1
    require(llama.llama_decode(context, batch) == 0, "decode")
    return copy_of(llama.llama_get_logits(context), len(ids), llama.llama_vocab_n_tokens(runtime.vocabulary))


def as_dense_hybrid(saved: Saved) -> None:
    """The first release has Granite 4's class for its language model, with neither experts nor Mamba layers."""
    text = saved.config["text_config"]
    text |= {"model_type": "granitemoehybrid", "position_embedding_type": "rope", "num_local_experts": 0}
    text |= {"layer_types": ["attention"] * 7, "shared_intermediate_size": text["intermediate_size"]}
    for name in saved.matching(r"mlp\.gate_proj"):
        halves = [saved.tensors.pop(name), saved.tensors.pop(name.replace("gate_proj", "up_proj"))]
        saved.tensors[name.replace("mlp.gate_proj", "shared_mlp.input_linear")] = torch.cat(halves)
    saved.rename(r"mlp\.down_proj", "shared_mlp.output_linear")


GRANITE_VISION = Case(
    name="granite-4-vision",
    model="Granite4VisionForConditionalGeneration",
    vocabulary=replace(GRANITE_4, specials=["<image>"]),
    config=CONFIG,
    vision=Vision(
        processor="LlavaNextImageProcessor",
        options=COLORS | {"size": {"height": 32, "width": 32}, "crop_size": 32, "image_grid_pinpoints": GRIDS},
        width=96,
        height=64,
        embed=tiles_by_layer,
        rows=slice(OVERVIEW_TOKENS, None),
    ),
)

CASES = [
    GRANITE_VISION,
    # The language model's side of an image: each stream must enter at its layer, unscaled.
    replace(
        GRANITE_VISION,
        name="granite-4-vision-streams",
        edit=as_dense_hybrid,
        vision=None,
        forward=logits_of_streams,
        run=run_streams,
    ),
]
