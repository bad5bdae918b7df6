from dataclasses import replace

from ..case import F16_TOLERANCE, Case, Vision, rope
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
]
