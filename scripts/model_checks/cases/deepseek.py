from ..case import SMALL, Case, rope
from ..vocabularies import DEEPSEEK3_SPLITS, ByteLevel

DEEPSEEK = ByteLevel(
    splits=DEEPSEEK3_SPLITS,
    bos="<｜begin▁of▁sentence｜>",
    eos="<｜end▁of▁sentence｜>",
    added=["<｜User｜>", "<｜Assistant｜>"],
    adds_bos=True,
)
LATENT_ATTENTION = SMALL | {
    "num_key_value_heads": 4,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 16,
    "v_head_dim": 20,
    # transformers gives the latent norms this epsilon whatever the config says.
    "rms_norm_eps": 1e-6,
}
ROUTED_EXPERTS = {
    "first_k_dense_replace": 1,
    "n_routed_experts": 8,
    "n_shared_experts": 2,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "routed_scaling_factor": 1.7,
}
YARN = rope(kind="yarn", factor=4.0, original_max_position_embeddings=128, mscale=0.7, mscale_all_dim=0.7)
DEEPSEEK_V3 = LATENT_ATTENTION | ROUTED_EXPERTS | {"n_group": 4, "topk_group": 2, "rope_parameters": YARN}

CASES = [
    Case(
        name="deepseek-v2",
        model="DeepseekV2ForCausalLM",
        vocabulary=DEEPSEEK,
        config=LATENT_ATTENTION | ROUTED_EXPERTS | {"q_lora_rank": None, "rope_parameters": YARN},
    ),
    Case(name="deepseek-v3", model="DeepseekV3ForCausalLM", vocabulary=DEEPSEEK, config=DEEPSEEK_V3),
]
