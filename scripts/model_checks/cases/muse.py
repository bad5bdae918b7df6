from collections.abc import Mapping

from ..case import SMALL, Case, Known, Model, Part, Tensor, Vision, rope
from ..vocabularies import O200K_SPLIT, ByteLevel

MUSE = ByteLevel(
    splits=[O200K_SPLIT],
    ignore_merges=True,
    bos="<|begin_of_text|>",
    eos="<|end_of_text|>",
    specials=["<|eot|>", "<|image_start|>", "<|image_end|>", "<|patch|>"],
    adds_bos=True,
)
TEXT = SMALL | {
    "num_hidden_layers": 6,
    "head_dim": 32,
    "rope_parameters": rope(),
    "sliding_window": 12,
    "qk_scale_factor": 1.7,
    "output_multiplier": 0.6,
    "final_logit_softcapping": 1.5,
}
EXPERTS = {
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "moe_hidden_size": 48,
    "routed_scaling_factor": 1.5,
    # Low enough for some gates to reach their floor.
    "residual_gate_temperature": 0.05,
    "post_norm_eps": 1e-2,
}
TOWER = {
    "vision_config": {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 6,
        "num_attention_heads": 2,
        "pos_emb_height": 6,
        "pos_emb_width": 6,
    },
    "out_hidden_size": 128,
    "projector_hidden_size": 40,
}
AUDIO = {"patch_sizes": [4], "hidden_sizes": [8], "depths": [1], "num_hidden_layers": 1, "out_hidden_size": 64}


def before_the_last_norm(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    """llama.cpp applies that norm in the language model, to tokens and images alike."""
    patches = model.model.vision_tower(pixel_values=inputs["pixel_values"], grid_thw=inputs["image_grid_thw"])
    return model.model.vision_projection(model.model.vision_adapter(patches.last_hidden_state))


def repeat_the_edge(model: Model) -> None:
    model.model.vision_tower.patch_embedder.interpolation_padding = "border"


EDGE = Known(
    part=Part.IMAGE,
    reason="where the table of positions is stretched, llama.cpp repeats its edge and transformers fades it to zero",
    emulate=repeat_the_edge,
)


def image(width: int, height: int) -> Vision:
    options = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.25]}
    return Vision(
        processor="MuseGlimmerImageProcessor", options=options, width=width, height=height, embed=before_the_last_norm
    )


CASES = [
    Case(
        name="muse-glimmer",
        model="MuseGlimmerForConditionalGeneration",
        vocabulary=MUSE,
        config={"text_config": TEXT} | TOWER,
        vision=image(84, 84),
    ),
    Case(
        name="muse-glimmer-large-image",
        model="MuseGlimmerForConditionalGeneration",
        vocabulary=MUSE,
        config={"text_config": TEXT} | TOWER,
        vision=image(140, 224),
        known=[EDGE],
    ),
    Case(
        name="muse-spark",
        model="MuseSparkForConditionalGeneration",
        vocabulary=MUSE,
        config={"text_config": TEXT | EXPERTS, "audio_config": AUDIO} | TOWER,
        vision=image(84, 56),
    ),
]
