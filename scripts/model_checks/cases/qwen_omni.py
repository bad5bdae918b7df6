from collections.abc import Mapping
from dataclasses import replace

from ..case import Case, Model, Tensor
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


CASES = [
    Case(
        name="qwen3-omni",
        model="Qwen3OmniMoeForConditionalGeneration",
        vocabulary=QWEN,
        config={"thinker_config": THINKER, "enable_audio_output": False},
        edit=add_speech_output,
        forward=lambda model, ids: model.thinker(input_ids=ids).logits,
        vision=replace(QWEN3_IMAGE, embed=thinkers_features),
    ),
]
