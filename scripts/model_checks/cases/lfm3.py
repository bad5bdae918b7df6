from dataclasses import replace

from ..case import SMALL, Case, Vision, rope
from ..saved import save_under_own_names
from .lfm import LFM

VOCABULARY = replace(LFM, specials=["<image>", "<|vision_start|>", "<|vision_end|>"])
LFM3 = SMALL | {
    "num_hidden_layers": 4,
    "layer_types": ["conv", "sliding_attention", "full_attention", "conv"],
    "head_dim": 32,
    "norm_eps": 1e-3,
    "conv_L_cache": 5,
    "sliding_window": 8,
    "rope_parameters": {
        "full_attention": rope(kind="proportional", partial_rotary_factor=0.25),
        "sliding_attention": rope(90.0),
    },
}
PLAIN = LFM3 | {
    "use_sandwich_norm": False,
    "tie_word_embeddings": False,
    "rope_parameters": {"full_attention": rope(kind="linear", factor=2.0), "sliding_attention": rope(90.0)},
}
TOWER = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "layer_types": ["conv", "full_attention", "conv"],
    "norm_eps": 1e-3,
}
LFM3_VL = Case(
    name="lfm3-vl",
    model="Lfm3VlForConditionalGeneration",
    vocabulary=VOCABULARY,
    config={"text_config": LFM3, "vision_config": TOWER, "projector_hidden_size": 48},
    vision=Vision(processor="Qwen2VLImageProcessor", options={"patch_size": 16}, width=160, height=96),
)

CASES = [
    Case(name="lfm3", model="Lfm3ForCausalLM", vocabulary=VOCABULARY, config=LFM3),
    Case(name="lfm3-plain", model="Lfm3ForCausalLM", vocabulary=VOCABULARY, config=PLAIN),
    LFM3_VL,
    replace(LFM3_VL, name="lfm3-vl-own-names", prepare=save_under_own_names),
]
