"""transformers has no Kimi K3, so these checkpoints are Kimi Linear's with K3's further tensors, and only run."""

from collections.abc import Mapping

import torch
from torch.nn import functional

from ..case import Case, Tensor, Vision
from ..saved import Saved, random_tensor
from .kimi import COLORS, DELTA, KIMI, LINEAR, WHOLE_WORDS, linear_as_published

HIDDEN, NARROW, QUERY_RANK = 64, 40, 48
TOWER_HIDDEN, TOWER_INNER, TOWER_HEADS, PATCH = 32, 48, 2, 14
ROWS, COLUMNS = 8, 12
K3 = {
    "hidden_act": "situ",
    "activation_situ_beta": 4.0,
    "activation_situ_linear_beta": 25.0,
    "attn_res_block_size": 2,
    "mla_use_output_gate": True,
    "routed_expert_hidden_size": NARROW,
    "latent_moe_use_norm": True,
    "linear_attn_config": DELTA | {"use_full_rank_gate": True, "gate_lower_bound": -5.0},
}
INDEXER = {"dsa_layers": [2], "index_topk": 16, "index_head_dim": 32, "index_num_heads": 4, "index_rope_dim": 0}
TOWER = {
    "vt_hidden_size": TOWER_HIDDEN,
    "vt_intermediate_size": 40,
    "vt_num_hidden_layers": 1,
    "vt_num_attention_heads": TOWER_HEADS,
    "qkv_hidden_size": TOWER_INNER,
    "init_pos_emb_height": 5,
    "init_pos_emb_width": 5,
    "norm_type": "rmsnorm",
    "pos_emb_interpolation_mode": "bilinear",
    "mm_projector_type": "patchmergerv2",
}
TOWER_SHAPES = {
    "vision_tower.patch_embed.proj": (TOWER_HIDDEN, 3, PATCH, PATCH),
    "vision_tower.patch_embed.pos_emb": (5, 5, TOWER_HIDDEN),
    "vision_tower.encoder.blocks.0.norm0": (TOWER_HIDDEN,),
    "vision_tower.encoder.blocks.0.wqkv": (3 * TOWER_INNER, TOWER_HIDDEN),
    "vision_tower.encoder.blocks.0.wo": (TOWER_HIDDEN, TOWER_INNER),
    "vision_tower.encoder.blocks.0.norm1": (TOWER_HIDDEN,),
    "vision_tower.encoder.blocks.0.mlp.fc0": (40, TOWER_HIDDEN),
    "vision_tower.encoder.blocks.0.mlp.fc1": (TOWER_HIDDEN, 40),
    "vision_tower.encoder.final_layernorm": (TOWER_HIDDEN,),
    "mm_projector.proj.0": (4 * TOWER_HIDDEN, 4 * TOWER_HIDDEN),
    "mm_projector.proj.2": (HIDDEN, 4 * TOWER_HIDDEN),
    "mm_projector.post_norm": (HIDDEN,),
}


def tower_weights() -> list[Tensor]:
    torch.manual_seed(1)
    weights = [random_tensor(*shape) for shape in TOWER_SHAPES.values()]
    weights[0] /= (3 * PATCH) ** 0.5
    return weights


def tower_output(_model: object, inputs: Mapping[str, Tensor]) -> Tensor:
    """MoonViT as Moonshot describes it, with neighbouring pairs that turn by x and by y in turn."""
    patches, grid, norm0, qkv, out, norm1, up, down, final, first, second, last = tower_weights()

    def norm(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, 1e-5)

    places = functional.interpolate(grid.permute(2, 0, 1)[None], (ROWS, COLUMNS), mode="bilinear")[0].flatten(1).T
    x = inputs["pixel_values"].flatten(1) @ patches.flatten(1).T + places
    head = TOWER_INNER // TOWER_HEADS
    index, rates = torch.arange(ROWS * COLUMNS), 10000 ** -(torch.arange(0, head, 4) / head)
    angles = torch.stack([(index % COLUMNS)[:, None] * rates, (index // COLUMNS)[:, None] * rates], -1).flatten(1)
    query, key, value = (norm(x, norm0) @ qkv.T).view(-1, 3, TOWER_HEADS, head).permute(1, 2, 0, 3)
    pairs = (torch.view_as_complex(each.unflatten(-1, (-1, 2)).contiguous()) for each in (query, key))
    query, key = (torch.view_as_real(each * torch.exp(1j * angles)).flatten(-2) for each in pairs)
    x = x + functional.scaled_dot_product_attention(query, key, value).transpose(0, 1).flatten(1) @ out.T
    x = x + functional.gelu(norm(x, norm1) @ up.T, approximate="tanh") @ down.T
    merged = norm(x, final).view(ROWS // 2, 2, COLUMNS // 2, 2, -1).transpose(1, 2).reshape(-1, 4 * TOWER_HIDDEN)
    return norm(functional.gelu(merged @ first.T) @ second.T, last)


def as_k3(saved: Saved) -> None:
    linear_as_published(saved)
    saved.remove("g_[ab]_proj")
    for layer in range(3):
        prefix = f"model.layers.{layer}"
        saved.add(f"{prefix}.self_attn.g_proj.weight", 4 * (20 if layer == 1 else 32), HIDDEN)
    for name in saved.matching("A_log"):
        saved.tensors[name] = functional.pad(saved.tensors[name].flatten(), (0, 28))
    halves = [f"model.layers.{layer}.{half}_res" for layer in range(3) for half in ("self_attention", "mlp")]
    for half in [*halves, "model.output_attn_res"]:
        saved.add(f"{half}_norm.weight", HIDDEN)
        saved.add(f"{half}_proj.weight", 1, HIDDEN)
    for name in saved.matching(r"experts\.\d"):
        saved.add(name, *((NARROW, 32) if ".w2." in name else (32, NARROW)))
    for layer in (1, 2):
        prefix = f"model.layers.{layer}.block_sparse_moe.routed_expert"
        saved.add(f"{prefix}_down_proj.weight", NARROW, HIDDEN)
        saved.add(f"{prefix}_norm.weight", NARROW)
        saved.add(f"{prefix}_up_proj.weight", HIDDEN, NARROW)
    saved.rename("^", "language_model.")
    saved.tensors |= {f"{name}.weight": weight for name, weight in zip(TOWER_SHAPES, tower_weights(), strict=True)}
    text = saved.config | K3
    saved.config = {"architectures": ["KimiK3ForConditionalGeneration"], "text_config": text, "vision_config": TOWER}


def as_k31(saved: Saved) -> None:
    as_k3(saved)
    saved.config["architectures"] = ["KimiK31ForConditionalGeneration"]
    saved.config["text_config"]["dsa_config"] = INDEXER
    shapes = {"wq_b": (4 * 32, QUERY_RANK), "wk": (32, HIDDEN), "k_norm": (32,), "weights_proj": (4, HIDDEN)}
    for name, shape in shapes.items():
        saved.add(f"language_model.model.layers.1.self_attn.indexer.{name}.weight", *shape)
    saved.duplicate(r"k_norm\.weight", "k_norm.bias")


CASES = [
    Case(
        name=name,
        model="KimiLinearForCausalLM",
        vocabulary=KIMI,
        known=[WHOLE_WORDS],
        config=LINEAR | {"q_lora_rank": QUERY_RANK},
        edit=edit,
        compared=False,
        vision=Vision(
            processor="Kimi_K25ImageProcessor",
            options=COLORS,
            width=COLUMNS * PATCH,
            height=ROWS * PATCH,
            embed=tower_output,
        ),
    )
    for name, edit in (("kimi-k3", as_k3), ("kimi-k3.1", as_k31))
]
