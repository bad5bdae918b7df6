from tokenizers import Regex, pre_tokenizers

from ..case import SMALL, Case, rope
from ..saved import Saved
from ..vocabularies import LLAMA3_SPLIT, ByteLevel

GRANITE_3 = ByteLevel(splits_as_gpt2=True, eos="<|end_of_text|>", specials=["<|start_of_role|>", "<|end_of_role|>"])
GRANITE_4 = ByteLevel(splits=[pre_tokenizers.Split(Regex(LLAMA3_SPLIT), "removed", invert=True)], eos="<|end_of_text|>")
SCALED = SMALL | {
    "embedding_multiplier": 5.0,
    "attention_multiplier": 0.4,
    "residual_multiplier": 0.6,
    "logits_scaling": 3.0,
    "rope_parameters": rope(),
}
SPARSE = SCALED | {"num_local_experts": 6, "num_experts_per_tok": 3, "intermediate_size": 32}
SHARED = SPARSE | {"shared_intermediate_size": 48}
MAMBA: dict[str, object] = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "mamba_n_heads": 8,
    "mamba_n_groups": 2,
    "mamba_d_state": 16,
    "mamba_d_conv": 3,
    "mamba_chunk_size": 16,
}
NO_EXPERTS: dict[str, object] = {"num_local_experts": 0, "num_experts_per_tok": 0}
NO_MAMBA: dict[str, object] = {"layer_types": ["full_attention"] * 3}
ROTARY: dict[str, object] = {"position_embedding_type": "rope"}
SLIDING: dict[str, object] = {"sliding_window": 8, "layer_rope_theta": [0, 300.0, 300.0], "attention_bias": True}


def as_published(saved: Saved) -> None:
    words = {"linear_attention": "mamba", "full_attention": "attention"}
    saved.config["layer_types"] = [words[word] for word in saved.config["layer_types"]]
    saved.config["position_embedding_type"] = "nope"


def as_in_memory(saved: Saved) -> None:
    saved.rename(r"moe\.input_linear\.weight", "moe.experts.gate_up_proj")
    saved.rename(r"moe\.output_linear\.weight", "moe.experts.down_proj")
    saved.rename(r"router\.layer", "router")


def granite_4(name: str, config: dict[str, object]) -> Case:
    return Case(name=name, model="GraniteMoeHybridForCausalLM", vocabulary=GRANITE_4, config=SHARED | config)


CASES = [
    Case(
        name="granite",
        model="GraniteForCausalLM",
        vocabulary=GRANITE_3,
        config=SCALED | {"attention_bias": True, "mlp_bias": True},
    ),
    Case(
        name="granite-moe",
        model="GraniteMoeForCausalLM",
        vocabulary=GRANITE_3,
        config=SPARSE | {"tie_word_embeddings": True, "attention_bias": True},
    ),
    Case(
        name="granite-moe-shared",
        model="GraniteMoeSharedForCausalLM",
        vocabulary=GRANITE_3,
        config=SHARED | {"rope_parameters": rope(kind="yarn", factor=4.0, original_max_position_embeddings=128)},
        edit=as_in_memory,
    ),
    Case(
        name="granite-4-hybrid",
        model="GraniteMoeHybridForCausalLM",
        vocabulary=GRANITE_4,
        config=SHARED | MAMBA,
        edit=as_published,
    ),
    granite_4("granite-4-hybrid-dense", MAMBA | NO_EXPERTS | ROTARY | {"mamba_conv_bias": False}),
    granite_4("granite-4-dense", NO_MAMBA | NO_EXPERTS | ROTARY),
    granite_4("granite-4-without-mamba", NO_MAMBA | ROTARY),
    Case(name="granite-swa", model="GraniteSWAForCausalLM", vocabulary=GRANITE_4, config=SCALED | SLIDING),
    Case(name="granite-moe-swa", model="GraniteMoeSWAForCausalLM", vocabulary=GRANITE_4, config=SHARED | SLIDING),
]
