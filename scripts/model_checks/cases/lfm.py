from ..case import SMALL, Case, Vision, rope
from ..vocabularies import LLAMA3_SPLIT, ByteLevel

LFM = ByteLevel(
    splits=[LLAMA3_SPLIT],
    bos="<|startoftext|>",
    eos="<|im_end|>",
    pad="<|pad|>",
    specials=["<image>", "<|image_start|>", "<|image_end|>"],
    adds_bos=True,
)
MIXERS = SMALL | {
    "norm_eps": 1e-3,
    "conv_L_cache": 4,
    "layer_types": ["conv", "full_attention", "conv"],
    "rope_parameters": rope(),
}
LFM2 = MIXERS | {"block_multiple_of": 32, "block_ffn_dim_multiplier": 1.3}
EXPERTS = {"num_dense_layers": 1, "num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
SIGLIP2 = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_patches": 64,
    "layer_norm_eps": 1e-3,
    "vision_use_head": False,
}

CASES = [
    Case(name="lfm2", model="Lfm2ForCausalLM", aliases=["LFM2ForCausalLM"], vocabulary=LFM, config=LFM2),
    Case(name="lfm2-moe", model="Lfm2MoeForCausalLM", vocabulary=LFM, config=MIXERS | EXPERTS),
    Case(
        name="lfm2-vl",
        model="Lfm2VlForConditionalGeneration",
        vocabulary=LFM,
        config={"text_config": LFM2, "vision_config": SIGLIP2, "projector_hidden_size": 48},
        vision=Vision(processor="Lfm2VlImageProcessor", width=320, height=256),
    ),
]
