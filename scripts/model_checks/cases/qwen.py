from ..case import SMALL, Case, Vision, rope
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

CASES = [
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
]
