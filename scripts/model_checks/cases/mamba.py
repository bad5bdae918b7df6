from typing import Any

from ..case import SMALL, Case, rope
from ..saved import Saved
from ..vocabularies import LLAMA3_SPLIT
from .llama import LLAMA2, LLAMA3
from .llama_kin import GPT2_RULES, byte_level

PURE = {"hidden_size": 64, "num_hidden_layers": 3, "layer_norm_epsilon": 1e-3, "conv_kernel": 3}
MIXER: dict[str, Any] = {
    "mamba_n_heads": 8,
    "mamba_n_groups": 2,
    "mamba_d_state": 16,
    "mamba_d_conv": 3,
    "mamba_chunk_size": 16,
}
JAMBA = SMALL | {
    "num_hidden_layers": 4,
    "attn_layer_period": 3,
    "attn_layer_offset": 1,
    "num_experts": 6,
    "num_experts_per_tok": 3,
    "mamba_d_state": 8,
    "mamba_dt_rank": 6,
    "use_mamba_kernels": False,
}
FALCON_H1 = (
    SMALL
    | MIXER
    | {
        "head_dim": 24,
        "mamba_d_ssm": 96,
        "rope_parameters": rope(),
        "embedding_multiplier": 3.0,
        "lm_head_multiplier": 0.4,
        "key_multiplier": 0.7,
        "attention_in_multiplier": 1.3,
        "attention_out_multiplier": 0.8,
        "ssm_in_multiplier": 1.2,
        "ssm_out_multiplier": 0.6,
        "ssm_multipliers": [0.5, 0.7, 0.9, 1.1, 1.4],
        "mlp_multipliers": [0.75, 0.55],
    }
)


def falcon_mamba_as_published(saved: Saved) -> None:
    saved.config |= {"expand": 16, "intermediate_size": 128}


CASES = [
    Case(name="mamba", model="MambaForCausalLM", vocabulary=GPT2_RULES, config=PURE | {"use_conv_bias": False}),
    Case(
        name="falcon-mamba",
        model="FalconMambaForCausalLM",
        vocabulary=GPT2_RULES,
        # llama.cpp has one epsilon.
        config=PURE | {"mixer_rms_eps": 1e-3, "time_step_rank": 6, "tie_word_embeddings": False},
        edit=falcon_mamba_as_published,
    ),
    Case(
        name="mamba2",
        model="Mamba2ForCausalLM",
        vocabulary=LLAMA2,
        config=PURE | {"expand": 3, "num_heads": 12, "head_dim": 16, "n_groups": 2, "state_size": 16, "chunk_size": 16},
    ),
    Case(name="jamba", model="JambaForCausalLM", vocabulary=LLAMA2, config=JAMBA),
    Case(
        name="jamba-dense",
        model="JambaForCausalLM",
        vocabulary=LLAMA2,
        config=JAMBA | {"num_experts": 1, "num_experts_per_tok": 1},
    ),
    Case(
        name="bamba",
        model="BambaForCausalLM",
        vocabulary=LLAMA3,
        config=SMALL
        | MIXER
        | {"attn_layer_indices": [1], "rope_parameters": rope(), "attention_bias": True, "mlp_bias": True},
    ),
    Case(
        name="falcon-h1",
        model="FalconH1ForCausalLM",
        vocabulary=byte_level(LLAMA3_SPLIT, ignore_merges=True),
        config=FALCON_H1 | {"tie_word_embeddings": True},
    ),
    Case(
        name="falcon-h1-normed",
        model="FalconH1ForCausalLM",
        vocabulary=GPT2_RULES,
        config=FALCON_H1 | {"mamba_rms_norm": True, "mamba_norm_before_gate": False, "mamba_d_ssm": None},
    ),
]
