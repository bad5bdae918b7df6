from dataclasses import replace

from ..case import SMALL, Case, Known, Model, Output, Part, Vision, rope
from ..vocabularies import QWEN2_SPLIT, ByteLevel

QWEN = ByteLevel(
    tokenizer_class="Qwen2Tokenizer",
    splits=[QWEN2_SPLIT],
    normalizes_nfc=True,
    eos="<|im_end|>",
    pad="<|endoftext|>",
    specials=["<|im_start|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"],
    added=["<think>", "</think>"],
)
QWEN3 = SMALL | {"head_dim": 32, "rope_parameters": rope()}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True}
IMAGE_TOKENS = {
    "image_token_id": QWEN.id("<|image_pad|>"),
    "video_token_id": QWEN.id("<|video_pad|>"),
    "vision_start_token_id": QWEN.id("<|vision_start|>"),
    "vision_end_token_id": QWEN.id("<|vision_end|>"),
}
QWEN3_TOWER = {
    "depth": 3,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_heads": 2,
    "out_hidden_size": 64,
    "num_position_embeddings": 49,
}
QWEN3_IMAGE = Vision(
    processor="Qwen2VLImageProcessor",
    options={"patch_size": 16, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.25]},
    width=160,
    height=96,
)
QWEN3_VL = QWEN3 | {"rope_parameters": rope(mrope_section=[6, 5, 5], mrope_interleaved=True)}
QWEN35 = replace(
    QWEN,
    tokenizer_class="Qwen3_5Tokenizer",
    splits=[QWEN2_SPLIT.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")],
)
QWEN2 = SMALL | {"rope_parameters": rope()}
SHARED_EXPERT = {"shared_expert_intermediate_size": 48}
DELTA_NET = QWEN3 | {
    "num_hidden_layers": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_conv_kernel_dim": 3,
    # llama.cpp uses this for the lengths of queries and keys too, where transformers has 1e-6 built in.
    "rms_norm_eps": 1e-6,
    "rope_parameters": rope(partial_rotary_factor=0.5),
}
QWEN35_TEXT = DELTA_NET | {
    "rope_parameters": rope(partial_rotary_factor=0.5, mrope_section=[3, 3, 2], mrope_interleaved=True)
}
QWEN35_MOE_TEXT = QWEN35_TEXT | EXPERTS | SHARED_EXPERT
QWEN25_TOWER = {
    "depth": 4,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_heads": 2,
    "out_hidden_size": 64,
    "fullatt_block_indexes": [1, 3],
}


def drop_epsilon(model: Model) -> None:
    for module in model.model.language_model.modules():
        if hasattr(module, "variance_epsilon"):
            module.variance_epsilon = 0.0


CASES = [
    Case(name="qwen2", model="Qwen2ForCausalLM", vocabulary=QWEN, config=QWEN2),
    Case(name="qwen2-headless", model="Qwen2Model", vocabulary=QWEN, config=QWEN2, output=Output.TOKEN_EMBEDDINGS),
    Case(
        name="qwen2-moe",
        model="Qwen2MoeForCausalLM",
        vocabulary=QWEN,
        config=QWEN2 | EXPERTS | SHARED_EXPERT | {"norm_topk_prob": False},
    ),
    Case(
        name="qwen2.5-vl",
        model="Qwen2_5_VLForConditionalGeneration",
        vocabulary=QWEN,
        config={
            "text_config": SMALL | {"rope_parameters": rope(mrope_section=[2, 3, 3])},
            "vision_config": QWEN25_TOWER,
            **IMAGE_TOKENS,
        },
        # Wider than a window of the tower.
        vision=Vision(processor="Qwen2VLImageProcessor", width=168, height=140),
        known=[Known(part=Part.OUTPUT, reason="llama.cpp never reads the norms' epsilon", emulate=drop_epsilon)],
    ),
    Case(
        name="qwen3-yarn",
        model="Qwen3ForCausalLM",
        vocabulary=QWEN,
        config=QWEN3 | {"rope_parameters": rope(kind="yarn", factor=4.0, original_max_position_embeddings=128)},
    ),
    Case(name="qwen3-headless", model="Qwen3Model", vocabulary=QWEN, config=QWEN3, output=Output.TOKEN_EMBEDDINGS),
    Case(name="qwen3", model="Qwen3ForCausalLM", vocabulary=QWEN, config=QWEN3),
    Case(name="qwen3-moe", model="Qwen3MoeForCausalLM", vocabulary=QWEN, config=QWEN3 | EXPERTS),
    Case(
        name="qwen3-vl",
        model="Qwen3VLForConditionalGeneration",
        vocabulary=QWEN,
        config={"text_config": QWEN3_VL, "vision_config": QWEN3_TOWER | {"deepstack_visual_indexes": [0, 2]}}
        | IMAGE_TOKENS,
        vision=QWEN3_IMAGE,
    ),
    Case(
        name="qwen3-vl-moe",
        model="Qwen3VLMoeForConditionalGeneration",
        vocabulary=QWEN,
        config={
            "text_config": QWEN3_VL | EXPERTS,
            "vision_config": QWEN3_TOWER | {"deepstack_visual_indexes": [1]},
            **IMAGE_TOKENS,
        },
        vision=QWEN3_IMAGE,
    ),
    Case(name="qwen3-next", model="Qwen3NextForCausalLM", vocabulary=QWEN, config=DELTA_NET | EXPERTS | SHARED_EXPERT),
    Case(name="qwen3.5", model="Qwen3_5ForCausalLM", vocabulary=QWEN35, config=QWEN35_TEXT),
    Case(name="qwen3.5-moe", model="Qwen3_5MoeForCausalLM", vocabulary=QWEN35, config=QWEN35_MOE_TEXT),
    Case(
        name="qwen3.5-vision",
        model="Qwen3_5ForConditionalGeneration",
        vocabulary=QWEN35,
        config={"text_config": QWEN35_TEXT, "vision_config": QWEN3_TOWER, **IMAGE_TOKENS},
        vision=QWEN3_IMAGE,
    ),
    Case(
        name="qwen3.5-moe-vision",
        model="Qwen3_5MoeForConditionalGeneration",
        vocabulary=QWEN35,
        config={"text_config": QWEN35_MOE_TEXT, "vision_config": QWEN3_TOWER, **IMAGE_TOKENS},
        vision=QWEN3_IMAGE,
    ),
]
