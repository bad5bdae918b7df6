from dataclasses import replace

import torch

from ..case import SMALL, Case, Model, Vision, rope
from ..prediction import copied_layer_case
from ..saved import Saved, save_under_own_names
from .qwen import QWEN

MIMO = SMALL | {
    "head_dim": 24,
    "v_head_dim": 16,
    "num_attention_heads": 8,
    "sliding_window": 9,
    "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
    "mlp_layer_types": ["sparse", "dense", "sparse"],
    "rope_parameters": {
        "full_attention": rope(700, partial_rotary_factor=0.5),
        "sliding_attention": rope(90, partial_rotary_factor=0.5),
    },
    "attention_value_scale": 0.6,
    "n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "n_group": 4,
    "topk_group": 2,
}
RELEASED_KEYS = {
    "layernorm_epsilon": 1e-3,
    "hybrid_layer_pattern": [0, 1, 1],
    "moe_layer_freq": [1, 0, 1],
    "rope_theta": 700,
    "swa_rope_theta": 90,
    "partial_rotary_factor": 0.5,
    "sliding_window": 8,
    "sliding_window_size": 8,
    "swa_num_key_value_heads": 4,
    "routed_scaling_factor": None,
    "n_shared_experts": None,
}
TOWER = {
    "depth": 3,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_heads": 4,
    "num_key_value_heads": 2,
    "qk_channels": 16,
    "out_hidden_size": 64,
    "patch_size": 16,
    "fullatt_block_indexes": [0],
    "vit_window_attn_types": [-1, 0, 1],
    "visual_token_window_size": 5,
    "use_sink": True,
}
SHARDS, BLOCK = 2, 32


def as_released(saved: Saved) -> None:
    saved.unset("rms_norm_eps", "layer_types", "mlp_layer_types", "rope_parameters")
    saved.config |= RELEASED_KEYS
    saved.duplicate(r"^model\.layers\.1\.", "model.mtp.layers.0.")
    saved.rename(r"(mtp.*)post_attention_layernorm", r"\1pre_mlp_layernorm")
    saved.add("model.mtp.layers.0.eh_proj.weight", 64, 128)
    for norm in ("enorm", "hnorm", "final_layernorm"):
        saved.add(f"model.mtp.layers.0.{norm}.weight", 64)


def round_attention(model: Model) -> None:
    """To multiples of 1/16 below 1, which FP8 holds under any of the scales that `fuse_by_shard` gives."""
    for name, tensor in model.state_dict().items():
        if name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight")):
            tensor.copy_((tensor * 16).round().clamp(-15, 15) / 16)


def fuse_by_shard(saved: Saved) -> None:
    """Queries, keys and values for one GPU after another, each shard in blocks of FP8 of its own."""
    saved.config["quantization_config"] = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [BLOCK, BLOCK]}
    for query in saved.matching(r"q_proj\.weight"):
        parts = [saved.tensors.pop(query.replace("q_proj", f"{part}_proj")).chunk(SHARDS) for part in "qkv"]
        shards = torch.stack([torch.cat(shard) for shard in zip(*parts, strict=True)])
        _, rows, columns = shards.shape
        scales = 2.0 ** -torch.randint(0, 6, (SHARDS, -(-rows // BLOCK), columns // BLOCK))
        codes = shards / scales.repeat_interleave(BLOCK, 1).repeat_interleave(BLOCK, 2)[:, :rows] / 2
        fused = query.replace("q_proj", "qkv_proj")
        saved.tensors[fused] = codes.flatten(0, 1).to(torch.float8_e4m3fn)
        saved.tensors[fused + "_scale_inv"] = 2 * scales.flatten(0, 1)


def add_tower(saved: Saved) -> None:
    saved.config["vision_config"] = TOWER
    saved.add("visual.patch_embed.proj.weight", 32, 3, 2, 16, 16)
    layers = {"attn.qkv": (128, 32), "attn.proj": (32, 64), "mlp.down_proj": (32, 48)}
    for block in (f"visual.blocks.{index}" for index in range(3)):
        for name, shape in (layers | {"mlp.gate_proj": (48, 32), "mlp.up_proj": (48, 32)}).items():
            saved.add(f"{block}.{name}.weight", *shape)
            saved.add(f"{block}.{name}.bias", shape[0])
        saved.add(f"{block}.norm1.weight", 32)
        saved.add(f"{block}.norm2.weight", 32)
    saved.add("visual.blocks.1.attn.sinks", 4)
    saved.add("visual.blocks.2.attn.sinks", 4)
    saved.add("visual.merger.ln_q.weight", 32)
    saved.add("visual.merger.mlp.0.weight", 128, 128)
    saved.add("visual.merger.mlp.2.weight", 64, 128)


def as_version_2_5(saved: Saved) -> None:
    as_released(saved)
    fuse_by_shard(saved)
    add_tower(saved)
    saved.config |= {"architectures": ["MiMoV2ForCausalLM"], "model_type": "mimo_v2"}
    saved.add("speech_embeddings.0.weight", 16, 8)


FLASH = Case(
    name="mimo-v2-flash", model="MiMoV2FlashForCausalLM", vocabulary=QWEN, config=MIMO, prepare=save_under_own_names
)
RELEASED = replace(FLASH, name="mimo-v2-flash-released", edit=as_released, prepare=None)
IMAGE = Vision(processor="Qwen2VLImageProcessor", options={"patch_size": 16}, width=160, height=96, compared=False)
VERSION_2_5 = replace(RELEASED, name="mimo-v2.5", prepare=round_attention, edit=as_version_2_5, vision=IMAGE)

CASES = [
    FLASH,
    RELEASED,
    VERSION_2_5,
    *(
        copied_layer_case(case, layer=1, prefix="model.mtp.layers.0.", final_norm="final_layernorm")
        for case in (RELEASED, VERSION_2_5)
    ),
]
