from ..case import SMALL, Case
from ..vocabularies import TEKKEN_SPLIT, ByteLevel

NEMOTRON = ByteLevel(
    splits=[TEKKEN_SPLIT], ignore_merges=True, bos="<s>", eos="<|im_end|>", specials=["<image>", "<img>", "</img>"]
)
HYBRID = {key: SMALL[key] for key in ("hidden_size", "intermediate_size", "num_attention_heads")} | {
    "num_key_value_heads": 2,
    "head_dim": 32,
    "layer_norm_epsilon": 1e-3,
    "mamba_num_heads": 6,
    "mamba_head_dim": 16,
    "ssm_state_size": 16,
    "n_groups": 2,
    "chunk_size": 16,
}
DENSE = HYBRID | {"layers_block_type": ["mamba", "mlp", "attention", "mamba", "mlp"]}
SPARSE = HYBRID | {
    "layers_block_type": ["mamba", "moe", "attention", "mamba", "moe"],
    "n_routed_experts": 6,
    "moe_intermediate_size": 32,
    "moe_shared_expert_intermediate_size": 48,
    "routed_scaling_factor": 1.7,
}

CASES = [
    Case(name="nemotron-h", model="NemotronHForCausalLM", vocabulary=NEMOTRON, config=DENSE),
    Case(name="nemotron-h-moe", model="NemotronHForCausalLM", vocabulary=NEMOTRON, config=SPARSE),
    Case(
        name="nemotron-h-latent",
        model="NemotronHForCausalLM",
        vocabulary=NEMOTRON,
        config=SPARSE | {"moe_latent_size": 40},
    ),
]
