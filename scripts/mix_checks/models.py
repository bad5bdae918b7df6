"""Models that llama.cpp's quantizer takes for any architecture: it reads the keys, but checks no tensor's name."""

import re
from dataclasses import dataclass
from pathlib import Path

from .hollow import Key, Shape, write_gguf
from .quantizers import Flags, Refused, ask_llama_cpp

HERE = Path(__file__).parent
ARCHITECTURES = (HERE / "architectures.txt").read_text().split()
# The tensors of every architecture, with those of a layer in layer 0.
EVERY_TENSOR = (HERE / "tensors.txt").read_text().split()
# Those whose type goes by their depth.
LAYER_TENSORS = ["attn_v", "ffn_gate", "ffn_up", "ffn_down"]
LAYERS = 16
STACKS = re.compile(r"exps$|attn_[kv]_b$")

# What a loader checks beyond the presence and type of a key. A list of one item is repeated for each layer.
OWN_KEYS: dict[str, dict[str, Key]] = {
    "bailingmoe3": {"kda.gate_lower_bound": -5.0},
    "clover_moe": {"ssm.state_size": 2, "ssm.time_step_rank": 2, "ssm.inner_size": 4},
    "cohere2moe": {"attention.layer_norm_epsilon": 1e-5},
    "deepseek4": {"expert_gating_func": 4},
    "deepseek41": {
        "expert_gating_func": 4,
        "attention.compress_ratios": [1],
        "attention.kv_source_layers": list(range(LAYERS)),
        "attention.indexer.source_layers": list(range(LAYERS)),
    },
    "dflash": {"target_layers": [1, 2, 3]},
    "eagle3": {"target_layers": [1, 2, 3]},
    "glm5-next": {"hyper_connection.count": 4},
    "graniteswitch": {"adapters.count": LAYERS},
    "hrm_text": {"hrm.layers_per_stack": 4, "hrm.h_cycles": 2, "hrm.l_cycles": 1},
    "inkling2_loop": {"loop.start": 2, "loop.end": 12, "loop.count": 3},
    "kimi-k31": {"attention.q_lora_rank": 2},
    "kolibri1": {"expert_shared_count": 1, "expert_shared_feed_forward_length": 2},
    "nanbeige": {"num_loops": 2},
    "xing4_0": {"hyper_connection.count": 4},
    "zaya1": {"expert_used_count": 1},
}


@dataclass(frozen=True)
class Outline:
    layers: int
    experts: int = 0
    heads: int = 8
    value_heads: int = 2
    row: int = 256
    tied: bool = False
    every_tensor: bool = False

    def tensors(self) -> dict[str, Shape]:
        names = ["token_embd", "output", "blk.0.attn_q", "blk.0.attn_k", "blk.0.attn_output"]
        names += [f"blk.{layer}.{name}" for layer in range(self.layers) for name in LAYER_TENSORS]
        if self.every_tensor:
            # Among experts, the quantizer insists on a layer's number in the name of a feed-forward tensor.
            names += [name for name in EVERY_TENSOR if not self.experts or name.startswith("blk.") or "ffn" not in name]
        if self.experts:
            names += [f"blk.{layer}.ffn_down_exps" for layer in range(self.layers)]
        kept = [name for name in names if not (self.tied and name == "output")]
        return {f"{name}.weight": (self.row, 2, 2) if STACKS.search(name) else (self.row, 2) for name in kept}

    def keys(self) -> dict[str, Key]:
        keys: dict[str, Key] = {
            "block_count": self.layers,
            "context_length": 256,
            "embedding_length": 256,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.value_heads,
            "vocab_size": 2,
            "rope.dimension_sections": [4, 4, 8, 0],
        }
        return keys | ({"expert_count": self.experts, "expert_used_count": 2} if self.experts else {})


def demanded_key(complaint: str, layers: int) -> tuple[str, Key] | None:
    """A key and a value for it that answer the loader's complaint."""
    if found := re.search(r"(array )?key not found in model: (\S+)", complaint):
        return found[2], [1] * layers if found[1] else 2
    if found := re.search(r"key (\S+) has wrong type \w+ but expected type (\w+)", complaint):
        values: dict[str, Key] = {"f32": 1.0, "bool": False, "str": "", "arr": [1] * layers}
        return (found[1], values[found[2]]) if found[2] in values else None
    return None


def write_model(gguf: Path, architecture: str, outline: Outline) -> None:
    """Adds the keys that the loader asks for, until it takes the file."""
    keys: dict[str, Key] = {"general.architecture": architecture}
    for name, value in (outline.keys() | OWN_KEYS.get(architecture, {})).items():
        is_repeated = isinstance(value, list) and len(value) == 1
        keys[f"{architecture}.{name}"] = value * outline.layers if is_repeated else value
    while True:
        write_gguf(gguf, keys, {})
        try:
            ask_llama_cpp(gguf, ["f16"], Flags())
            return write_gguf(gguf, keys, outline.tensors())
        except Refused as refusal:
            demand = demanded_key(str(refusal), outline.layers)
            if demand is None or repr(demand[1]) == repr(keys.get(demand[0])):
                raise
            keys[demand[0]] = demand[1]
