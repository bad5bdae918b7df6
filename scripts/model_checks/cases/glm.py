from ..case import SMALL, Case, Vision, rope
from ..vocabularies import LLAMA3_SPLIT, ByteLevel
from .deepseek import LATENT_ATTENTION, ROUTED_EXPERTS

GLM = ByteLevel(
    splits=[LLAMA3_SPLIT],
    ignore_merges=True,
    eos="<|endoftext|>",
    specials=["[gMASK]", "<sop>", "<|user|>", "<|observation|>", "<|begin_of_image|>", "<|end_of_image|>", "<|image|>"],
    added=["<think>", "</think>"],
)
GLM4_MOE = SMALL | ROUTED_EXPERTS | {"head_dim": 32, "rope_parameters": rope(partial_rotary_factor=0.5)}
OCR_TOWER = {
    "depth": 2,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_heads": 2,
    "out_hidden_size": 64,
    "rms_norm_eps": 1e-3,
}

CASES = [
    Case(
        name="glm4-moe",
        model="Glm4MoeForCausalLM",
        vocabulary=GLM,
        config=GLM4_MOE | {"attention_bias": True, "use_qk_norm": True},
    ),
    Case(
        name="glm4-moe-lite",
        model="Glm4MoeLiteForCausalLM",
        vocabulary=GLM,
        config=LATENT_ATTENTION | ROUTED_EXPERTS | {"rope_parameters": rope()},
    ),
    Case(
        name="glm-ocr",
        model="GlmOcrForConditionalGeneration",
        vocabulary=GLM,
        config={
            "text_config": SMALL | {"head_dim": 32, "rope_parameters": rope(mrope_section=[4, 6, 6])},
            "vision_config": OCR_TOWER,
        },
        vision=Vision(processor="Glm46VImageProcessor", width=168, height=140),
    ),
]
