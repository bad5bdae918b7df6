from collections.abc import Mapping
from dataclasses import replace

from ..case import F16_TOLERANCE, Audio, Case, Known, Model, Part, Tensor, Vision, rope
from ..vocabularies import VOCABULARY_SIZE
from .gemma import GEMMA, GEMMA1

GEMMA4 = replace(GEMMA, specials=["<mask>", "<|turn>", "<turn|>", "<|image>", "<image|>"], keeps_model_file=False)
TEXT = GEMMA1 | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 8,
    "final_logit_softcapping": 4.0,
    "rope_parameters": {
        "full_attention": rope(kind="proportional", partial_rotary_factor=0.5),
        "sliding_attention": rope(90.0),
    },
}
PER_LAYER_INPUT = {
    "hidden_size_per_layer_input": 16,
    "vocab_size_per_layer_input": VOCABULARY_SIZE,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
KEYS_AS_VALUES = {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
EXPERTS = {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 32}
TOWER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rms_norm_eps": 1e-3,
    "position_embedding_size": 64,
    "standardize": True,
}
# 10 by 7 tokens, which is the whole of the processor's smallest budget.
IMAGE = Vision(processor="Gemma4ImageProcessor", options={"max_soft_tokens": 70}, width=480, height=336)
CONFORMER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "subsampling_conv_channels": [128, 8],
    "output_proj_dims": 48,
}


def narrow_bounds(model: Model) -> None:
    """They start infinite. Each of these cuts some values off, and no two are alike."""
    bounds = [tensor for name, tensor in model.named_buffers() if name.endswith(("put_min", "put_max"))]
    for index, bound in enumerate(bounds):
        bound.copy_(bound.sign() * (1 + index / len(bounds)))


def floor_spectrogram(model: Model) -> None:
    def floor(_module: Model, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return (inputs[0].exp() - 1e-3).clamp(min=1e-3).log(), inputs[1]

    model.model.audio_tower.subsample_conv_projection.register_forward_pre_hook(floor)


def audio_features(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    result = model.model.get_audio_features(inputs["input_features"], inputs["input_features_mask"])
    return result.pooler_output[result.attention_mask]


CASES = [
    Case(
        name="gemma4",
        model="Gemma4ForCausalLM",
        vocabulary=GEMMA4,
        config=TEXT | PER_LAYER_INPUT,
        tolerance=F16_TOLERANCE,
    ),
    Case(
        name="gemma4-moe",
        model="Gemma4ForCausalLM",
        vocabulary=GEMMA4,
        config=TEXT | KEYS_AS_VALUES | EXPERTS,
        tolerance=F16_TOLERANCE,
    ),
    Case(
        name="gemma4-vision",
        model="Gemma4ForConditionalGeneration",
        vocabulary=GEMMA4,
        config={"text_config": TEXT | KEYS_AS_VALUES, "vision_config": TOWER},
        tolerance=F16_TOLERANCE,
        vision=IMAGE,
    ),
    Case(
        name="gemma4-audio",
        model="Gemma4ForConditionalGeneration",
        vocabulary=GEMMA4,
        config={"text_config": TEXT | KEYS_AS_VALUES, "vision_config": TOWER, "audio_config": CONFORMER},
        prepare=narrow_bounds,
        tolerance=F16_TOLERANCE,
        vision=IMAGE,
        audio=Audio(extractor="Gemma4AudioFeatureExtractor", samples=40_000, embed=audio_features, tolerance=1e-3),
        known=[Known(part=Part.AUDIO, reason="the spectrogram's floor is a least value", emulate=floor_spectrogram)],
    ),
]
