from dataclasses import replace
from pathlib import Path
from typing import Any

import llama_cpp

from ..case import F16_TOLERANCE, SMALL, Case, Known, Model, Part, Vision, rope
from ..runtime import Runtime
from ..saved import Saved, save_under_own_names
from ..vocabularies import O200K_SPLIT, ByteLevel

MINIMAX = ByteLevel(
    splits=[O200K_SPLIT],
    normalizes_nfc=True,
    bos="]~!b[",
    eos="[e~[",
    specials=["]<]start of image[>[", "]<]end of image[>[", "]<]image[>["],
)
TEXT = SMALL | {
    "head_dim": 32,
    "rope_parameters": rope(partial_rotary_factor=0.5),
    "intermediate_size": 32,
    "dense_intermediate_size": 96,
    "shared_intermediate_size": 64,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "routed_scaling_factor": 1.5,
    "mlp_layer_types": ["dense", "sparse", "sparse"],
    "layer_types": ["full_attention", "indexed_attention", "indexed_attention"],
    "index_n_heads": 2,
    "index_head_dim": 32,
    "index_block_size": 4,
    "index_topk_blocks": 5,
    "index_local_blocks": 2,
}
# Heads of 20, of which RoPE turns 18.
TOWER = {
    "hidden_size": 40,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "layer_norm_eps": 1e-2,
}


def spell_as_published(saved: Saved) -> None:
    """The language model alone, with MiniMax's own keys."""
    text = saved.config["text_config"]
    saved.config = {key: text[key] for key in [*TEXT, "vocab_size"] if not key.startswith(("index_", "rope_"))}
    sparse = [int(kind == "sparse") for kind in saved.config.pop("mlp_layer_types")]
    del saved.config["layer_types"]
    saved.config |= {
        "architectures": ["MiniMaxM3SparseForCausalLM"],
        "hidden_act": "swigluoai",
        "rope_theta": text["rope_parameters"]["rope_theta"],
        "rotary_dim": 16,
        "moe_layer_freq": sparse,
        "sparse_attention_config": {
            "sparse_attention_freq": sparse,
            "sparse_num_index_heads": text["index_n_heads"],
            "sparse_index_dim": text["index_head_dim"],
            "sparse_block_size": text["index_block_size"],
            "sparse_topk_blocks": text["index_topk_blocks"],
            "sparse_local_block": text["index_local_blocks"],
        },
    }
    saved.remove(r"^(?!language_model\.)")
    saved.rename(r"^language_model\.", "")


def with_flash_attention(gguf: Path, ids: list[int]) -> Any:
    runtime = Runtime(gguf)
    return runtime.logits(runtime.new_context(len(ids), flash_attn_type=llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED), ids)


def pick_all_blocks(model: Model) -> None:
    for layer in model.model.layers[1:]:
        layer.self_attn.indexer.topk_blocks = 12


WHOLE = Case(
    name="minimax-m3",
    model="MiniMaxM3SparseForConditionalGeneration",
    vocabulary=MINIMAX,
    config={"text_config": TEXT, "vision_config": TOWER, "projector_hidden_size": 48},
    run=with_flash_attention,
    tolerance=F16_TOLERANCE,
)
TEXT_CASE = Case(name="minimax-m3-text", model="MiniMaxM3VLForCausalLM", vocabulary=MINIMAX, config=TEXT)
DENSE = Known(
    part=Part.OUTPUT, reason="without flash attention, llama.cpp attends to every token", emulate=pick_all_blocks
)

IMAGE = Vision(processor="MiniMaxM3VLImageProcessor", width=140, height=84)

CASES = [
    replace(WHOLE, vision=IMAGE),
    replace(WHOLE, name="minimax-m3-own-names", prepare=save_under_own_names, vision=IMAGE),
    replace(
        WHOLE,
        name="minimax-m3-published",
        aliases=["MiniMaxM3SparseForCausalLM", "MiniMaxM3ForCausalLM"],
        edit=spell_as_published,
    ),
    replace(TEXT_CASE, run=with_flash_attention, tolerance=F16_TOLERANCE),
    replace(TEXT_CASE, name="minimax-m3-without-flash-attention", known=[DENSE]),
]
