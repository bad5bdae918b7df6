from dataclasses import replace
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, normalizers

from ..appended_layer import with_prediction_layer
from ..case import SMALL, Case, Model, Vision, rope
from ..saved import Saved, as_in_memory
from ..sparse import DENSE_DRAFTS, INDEXER, LATENT, use_one_epsilon
from ..vocabularies import VOCABULARY_SIZE
from .deepseek import DEEPSEEK, ROUTED_EXPERTS

YARN = {"factor": 4.0, "original_max_position_embeddings": 128}
V32 = Case(
    name="deepseek-v3.2",
    model="DeepseekV32ForCausalLM",
    vocabulary=DEEPSEEK,
    config=LATENT
    | INDEXER
    | ROUTED_EXPERTS
    | {"n_group": 4, "topk_group": 2}
    | {"rope_parameters": rope(kind="yarn", mscale=1.0, mscale_all_dim=1.0, **YARN)},
    prepare=use_one_epsilon,
)

RATIOS = [0, 4, 128, 4]
V4: dict[str, Any] = INDEXER | {
    **{key: SMALL[key] for key in ("hidden_size", "num_attention_heads", "max_position_embeddings", "rms_norm_eps")},
    "num_hidden_layers": 4,
    "head_dim": 32,
    "qk_rope_head_dim": 16,
    "q_lora_rank": 48,
    "o_groups": 2,
    "o_lora_rank": 24,
    "sliding_window": 10,
    "compress_ratios": RATIOS,
    "rope_theta": 700.0,
    "compress_rope_theta": 2000.0,
    "rope_scaling": {"type": "yarn", **YARN},
    "n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "num_hash_layers": 2,
    "routed_scaling_factor": 1.7,
    "swiglu_limit": 0.8,
    "hc_sinkhorn_iters": 3,
    "hc_eps": 1e-2,
}


def fill_expert_tables(model: Model) -> None:
    for name, table in model.named_buffers():
        if name.endswith("tid2eid"):
            table.copy_(torch.rand(len(table), V4["n_routed_experts"]).argsort()[:, : table.shape[1]])


def as_published(saved: Saved) -> None:
    """DeepSeek's config and names, which transformers does not quite restore, and a draft layer."""
    saved.config = {key: saved.config[key] for key in ("architectures", "vocab_size")} | V4
    saved.config["compress_ratios"] = [*RATIOS, 0]
    saved.rename(r"^model\.", "")
    for theirs, ours in (("embed_tokens", "embed"), (r"hc_head\.hc", "hc_head"), (r"attn\.norm", "attn.kv_norm")):
        saved.rename(theirs, ours)
    saved.add("mtp.0.e_proj.weight", 64, 64)


V4_CASE = Case(
    name="deepseek-v4",
    model="DeepseekV4ForCausalLM",
    vocabulary=DEEPSEEK,
    config=V4,
    prepare=fill_expert_tables,
    token_count=300,
)

TOWER = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48, "patch_size": 4}
IMAGE = Vision(processor=None, width=96, height=72, compared=False)


def add_tower(saved: Saved) -> None:
    shapes = {"vision.patch_embed.proj": (32, 48), "aligner.w1": (64, 32 * 9), "aligner.w2": (64, 64)}
    for block in ("vision.blocks.0", "vision.blocks.1"):
        shapes |= {f"{block}.attn.wqkv": (96, 32), f"{block}.attn.wo": (32, 32)}
        for name, shape in {"norm1": [32], "norm2": [32], "mlp.w1": [96, 32], "mlp.w2": [32, 48]}.items():
            saved.add(f"{block}.{name}.weight", *shape)
    for name, (rows, columns) in shapes.items():
        saved.add(f"{name}.weight", rows, columns)
        saved.add(f"{name}.bias", rows)
    saved.add("vision.norm.weight", 32)
    for name in ("image_start", "image_end", "image_newline"):
        saved.add(name, 64)
    for layer in range(V4["num_hidden_layers"]):
        saved.add(f"layers.{layer}.ffn.gate.bias_vl", 8)


def as_v4_vision(saved: Saved) -> None:
    as_published(saved)
    add_tower(saved)
    saved.add("image_pad", 64)
    saved.add("layers.0.ffn.gate.bias", 8)
    sizes = dict(zip(("n_layers", "dim", "n_heads", "inter_dim", "patch_size"), TOWER.values(), strict=True))
    saved.config |= {
        f"vision_{key}": size for key, size in (sizes | {"downsample_ratio": 3, "min_pixels": 576}).items()
    }


def count_token_classes(saved: Saved) -> int:
    tokenizer = Tokenizer.from_file(str(saved.folder / "tokenizer.json"))
    steps = [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()]
    fold = normalizers.Sequence([*steps, normalizers.Replace(Regex("[ \t\r\n]+"), " ")]).normalize_str
    keys = set()
    for token, number in tokenizer.get_vocab().items():
        text = tokenizer.decode([number], skip_special_tokens=False)
        keys.add(token if "\ufffd" in text else " " if fold(text) == " " else fold(text).strip() or text)
    return len(keys)


def as_v41(saved: Saved) -> None:
    """V4's blocks, with compressors and indexers in some layers only, and two n-gram tables."""
    as_published(saved)
    add_tower(saved)
    saved.remove(r"^hc_head|compressor|indexer")
    for layer in (1, 3):
        attention = f"layers.{layer}.attn"
        shapes = {"compressor.wkv": [32, 64], "compressor.norm": [32], "indexer.wk": [64, 32], "indexer.k_norm": [64]}
        for name, shape in (shapes | {"indexer.wq_b": [32 * 64, 48], "indexer.weights_proj": [32, 64]}).items():
            saved.add(f"{attention}.{name}.weight", *shape)
    saved.add("layers.1.attn.compressor.wgate.weight", 32, 64)
    for layer, primes in ((1, [11, 13, 17, 19]), (2, [23, 29, 31, 37])):
        shapes = {"embed.weight": [sum(primes), 32], "wkv.weight": [320, 128], "q_weight": [4, 64], "k_weight": [4, 64]}
        for name, shape in shapes.items():
            saved.add(f"layers.{layer}.engram.{name}", *shape)
    saved.config = {
        "architectures": ["DeepseekV41ForCausalLM"],
        "vision_config": TOWER | {"downsample_ratio": 3, "min_pixels": 576, "max_image_tokens": 1024},
        "text_config": V4
        | {"vocab_size": VOCABULARY_SIZE, "hc_mult": 4, "num_hash_layers": 0, "compress_ratios": [0, 2, 2, 1, 0]}
        | {"kv_source_layer_ids": [1, 3], "index_source_layer_ids": [1, 3]}
        | {"candidate_source_layer_id": 3, "candidate_topk_blocks": 4, "candidate_block_size": 8}
        | {"engram_layer_ids": [1, 2], "engram_max_ngram_size": 3, "engram_n_heads": 2, "engram_vocab_size": 10}
        | {"engram_head_dim": 32, "engram_pad_token_id": 2, "engram_compressed_vocab_size": count_token_classes(saved)},
    }


CASES = [
    V32,
    with_prediction_layer(replace(V32, name="deepseek-v3.2-drafting", known=[DENSE_DRAFTS])),
    V4_CASE,
    replace(V4_CASE, name="deepseek-v4-in-memory", edit=as_in_memory),
    replace(V4_CASE, name="deepseek-v4-vision", edit=as_v4_vision, vision=IMAGE),
    replace(
        V4_CASE, name="deepseek-v4.1", config=V4 | {"num_hash_layers": 0}, edit=as_v41, vision=IMAGE, compared=False
    ),
]
