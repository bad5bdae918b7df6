from collections.abc import Mapping
from dataclasses import replace

import torch

from ..case import SMALL, Audio, Case, Known, Model, Part, Tensor, rope
from ..saved import Saved, save_under_own_names
from .mistral import TEKKEN
from .qwen import QWEN, QWEN2, QWEN3

BINS = 20
WHISPER = {
    "d_model": 32,
    "encoder_ffn_dim": 48,
    "encoder_layers": 2,
    "encoder_attention_heads": 2,
    "num_mel_bins": BINS,
}


def damp_convolutions(model: Model) -> None:
    """A convolution in time starts scaled for its kernel's width alone, and would drown the positions."""
    for convolution in (model.model.audio_tower.conv1, model.model.audio_tower.conv2):
        convolution.weight *= convolution.in_channels**-0.5


def damp_and_keep_names(model: Model) -> None:
    damp_convolutions(model)
    save_under_own_names(model)


def voxtral_features(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    return model.model.get_audio_features(inputs["input_features"]).pooler_output


def average_frames(model: Model) -> None:
    """Of the 750 that remain, llama.cpp keeps those that make whole tokens."""

    def average(_norm: Model, inputs: tuple[Tensor]) -> Tensor:
        return torch.nn.functional.avg_pool1d(inputs[0].mT, 2).mT[:, :748]

    model.model.audio_tower.layer_norm.register_forward_pre_hook(average)


def qwen2_features(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    """With the silence after the clip, which llama.cpp does not mask."""
    return model.model.multi_modal_projector(model.model.audio_tower(inputs["input_features"]).last_hidden_state)


def qwen3_features(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    return model.model.get_audio_features(inputs["input_features"], inputs["attention_mask"]).pooler_output


def wrap_in_thinker(saved: Saved) -> None:
    """As Qwen3-ASR was first published."""
    saved.rename(r"^model\.language_model\.", "thinker.model.")
    saved.rename(r"^model\.multi_modal_projector\.linear_", "thinker.audio_tower.proj")
    saved.rename(r"^model\.audio_tower\.", "thinker.audio_tower.")
    saved.tensors["thinker.lm_head.weight"] = saved.tensors["thinker.model.embed_tokens.weight"]
    text = saved.config.pop("text_config") | {"model_type": "qwen3_asr_text", "tie_word_embeddings": True}
    text["rope_theta"] = text.pop("rope_parameters")["rope_theta"]
    text["rope_scaling"] = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [6, 5, 5]}
    saved.config["thinker_config"] = {"text_config": text, "audio_config": saved.config.pop("audio_config")}
    saved.unset("tie_word_embeddings")


# Nearly all of the 30 seconds that Whisper takes.
WHISPER_CLIP = Audio(
    extractor="WhisperFeatureExtractor", options={"feature_size": BINS}, samples=470_000, embed=qwen2_features
)
QWEN2_AUDIO = Case(
    name="qwen2-audio",
    model="Qwen2AudioForConditionalGeneration",
    vocabulary=QWEN,
    config={"text_config": QWEN2, "audio_config": WHISPER},
    prepare=damp_convolutions,
    audio=WHISPER_CLIP,
)
QWEN3_ASR = Case(
    name="qwen3-asr",
    model="Qwen3ASRForConditionalGeneration",
    # The file gets a template of its own.
    vocabulary=replace(QWEN, chat_template=None),
    config={"text_config": QWEN3, "audio_config": WHISPER | {"output_dim": 64, "downsample_hidden_size": 8}},
    # Longer than the 8 seconds within which tokens attend to each other, and ends within a second.
    audio=Audio(
        extractor="Qwen3ASRFeatureExtractor",
        options={"feature_size": BINS},
        call={"padding": True, "return_attention_mask": True},
        samples=150_000,
        embed=qwen3_features,
    ),
)

CASES = [
    Case(
        name="voxtral",
        model="VoxtralForConditionalGeneration",
        vocabulary=TEKKEN,
        config={
            "text_config": SMALL | {"head_dim": 32, "rope_parameters": rope()},
            "audio_config": {
                # llama.cpp aborts at a power of two.
                "hidden_size": 40,
                "intermediate_size": 160,
                "num_hidden_layers": 2,
                "num_attention_heads": 2,
                "num_mel_bins": BINS,
            },
        },
        prepare=damp_convolutions,
        audio=replace(WHISPER_CLIP, embed=voxtral_features),
        known=[Known(part=Part.AUDIO, reason="llama.cpp averages each two frames", emulate=average_frames)],
    ),
    QWEN2_AUDIO,
    replace(QWEN2_AUDIO, name="qwen2-audio-own-names", prepare=damp_and_keep_names),
    QWEN3_ASR,
    replace(QWEN3_ASR, name="qwen3-asr-thinker", edit=wrap_in_thinker),
]
