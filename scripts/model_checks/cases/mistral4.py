from ..case import SMALL, Case, Vision, rope
from ..saved import save_under_own_names
from ..vocabularies import TEKKEN_SPLIT, ByteLevel

TEKKEN = ByteLevel(
    splits=[TEKKEN_SPLIT],
    ignore_merges=True,
    bos="<s>",
    eos="</s>",
    specials=["[INST]", "[IMG]", "[IMG_BREAK]", "[IMG_END]"],
    adds_bos=True,
)
LATENT_AND_EXPERTS = SMALL | {
    "num_key_value_heads": 4,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 16,
    "v_head_dim": 20,
    "first_k_dense_replace": 1,
    "n_routed_experts": 8,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "n_shared_experts": 2,
    "moe_intermediate_size": 32,
    "routed_scaling_factor": 1.5,
}
YARN = rope(kind="yarn", factor=32.0, original_max_position_embeddings=16)
SMALL4 = LATENT_AND_EXPERTS | {
    "q_lora_rank": 48,
    # transformers gives the two latents' norms this one, whatever the config says.
    "rms_norm_eps": 1e-6,
    "rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.5},
}
LARGE4 = LATENT_AND_EXPERTS | {
    "num_hidden_layers": 6,
    "rope_parameters": YARN | {"attention_factor": 1.0},
    "no_rope_layers": [1, 0, 1, 1, 0, 1],
    "kv_source_layers": [0, 1, 2, 2, 1, 5],
    "indexer_types": ["full", "full", "shared", "full", "shared", "full"],
    "index_n_heads": 16,
    "index_head_dim": 64,
    "index_topk": 20,
    "final_logit_softcapping": 2.0,
}
TOWER = {
    "image_token_index": TEKKEN.id("[IMG]"),
    "vision_config": {
        "model_type": "pixtral",
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "patch_size": 14,
        "image_size": 280,
        "hidden_act": "silu",
    },
}
# One row of merged patches, so that no [IMG_BREAK] comes between the image's rows.
IMAGE = Vision(processor="PixtralImageProcessor", options={"patch_size": 14}, width=280, height=28)

CASES = [
    Case(
        name="mistral-small4",
        model="Mistral3ForConditionalGeneration",
        vocabulary=TEKKEN,
        config={"text_config": SMALL4 | {"model_type": "mistral4"}, "tie_word_embeddings": False} | TOWER,
        vision=IMAGE,
    ),
    Case(
        name="mistral-small4-text",
        model="Mistral4ForCausalLM",
        vocabulary=TEKKEN,
        config=SMALL4 | {"q_lora_rank": None, "rope_interleave": False, "norm_topk_prob": False},
    ),
    Case(
        name="mistral-large4-own-names",
        model="MistralLarge4ForConditionalGeneration",
        vocabulary=TEKKEN,
        config={"text_config": LARGE4} | TOWER,
        prepare=save_under_own_names,
        vision=IMAGE,
    ),
]
