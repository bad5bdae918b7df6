from ..case import SMALL, Case, Model
from ..saved import Saved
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


def vary_last_experts(model: Model) -> None:
    """The last layer chooses more experts, which have only their first 16 neurons."""
    mixer = model.model.layers[-1].mixer
    for module in (mixer, mixer.gate):
        module.top_k = 4
    mixer.experts.up_proj[:, 16:] = 0


def as_puzzle(saved: Saved) -> None:
    for name in saved.matching(r"layers\.4\.mixer\.experts\."):
        saved.tensors[name] = saved.tensors[name].narrow(-2 if "up_proj" in name else -1, 0, 16)
    blocks: list[dict[str, object]] = [{"block_type": kind} for kind in ("mamba", "moe", "attention", "mamba", "moe")]
    blocks[1] |= {"moe_intermediate_size": 32, "num_experts_per_tok": 2}
    blocks[4] |= {"moe_intermediate_size": 16, "num_experts_per_tok": 4}
    saved.unset("layers_block_type", "moe_intermediate_size", "num_experts_per_tok")
    saved.config |= {"architectures": ["NemotronHPuzzleForCausalLM"], "block_configs": blocks}


CASES = [
    Case(
        name="nemotron-h-puzzle",
        model="NemotronHForCausalLM",
        vocabulary=NEMOTRON,
        config=SPARSE | {"moe_latent_size": 40},
        prepare=vary_last_experts,
        edit=as_puzzle,
    ),
    Case(name="nemotron-h", model="NemotronHForCausalLM", vocabulary=NEMOTRON, config=DENSE),
    Case(name="nemotron-h-moe", model="NemotronHForCausalLM", vocabulary=NEMOTRON, config=SPARSE),
    Case(
        name="nemotron-h-latent",
        model="NemotronHForCausalLM",
        vocabulary=NEMOTRON,
        config=SPARSE | {"moe_latent_size": 40},
    ),
]
