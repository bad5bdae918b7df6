from collections.abc import Mapping
from dataclasses import replace

import torch

from ..case import Audio, Case, Model, Tensor
from ..reference import image_features
from ..saved import Saved
from ..vocabularies import VOCABULARY_SIZE
from .qwen import EXPERTS, IMAGE_TOKENS, QWEN, QWEN3_IMAGE, QWEN3_TOWER, QWEN3_VL

THINKER = IMAGE_TOKENS | {
    "text_config": QWEN3_VL | EXPERTS | {"vocab_size": VOCABULARY_SIZE},
    "vision_config": QWEN3_TOWER | {"deepstack_visual_indexes": [0, 2]},
    "audio_config": {
        "encoder_layers": 1,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 16,
        "d_model": 16,
        "output_dim": 64,
        "downsample_hidden_size": 8,
    },
}


def add_speech_output(saved: Saved) -> None:
    saved.add("talker.codec_head.weight", 8, 64)
    saved.add("code2wav.code_embedding.weight", 8, 64)


def thinkers_features(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    return image_features(model.thinker, inputs)


def thinkers_audio(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    """Each embedding, and the nothing that it adds to the two deeper layers that an image reaches."""
    rows = model.thinker.get_audio_features(inputs["input_features"], inputs["attention_mask"]).last_hidden_state
    return torch.nn.functional.pad(rows, (0, 2 * rows.shape[-1]))


CASES = [
    Case(
        name="qwen3-omni",
        model="Qwen3OmniMoeForConditionalGeneration",
        vocabulary=QWEN,
        config={"thinker_config": THINKER, "enable_audio_output": False},
        edit=add_speech_output,
        forward=lambda model, ids: model.thinker(input_ids=ids).logits,
        vision=replace(QWEN3_IMAGE, embed=thinkers_features),
        audio=Audio(
            extractor="WhisperFeatureExtractor",
            options={"feature_size": 128},
            call={"padding": True, "return_attention_mask": True},
            samples=160_000,
            embed=thinkers_audio,
        ),
    ),
]
