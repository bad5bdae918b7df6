"""Packs a checkpoint's matrices as the libraries that write quantized checkpoints do."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .case import Failed, Model, Tensor
from .runtime import Runtime
from .saved import Saved

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E4M3 = torch.float8_e4m3fn
LARGEST_E4M3 = 448

# (name, matrix) -> (the tensors to store, the values that they mean)
Pack = Callable[[str, Tensor], tuple[dict[str, Tensor], Tensor]]


def matrix_scale(weights: Tensor, largest_code: float) -> Tensor:
    """With random headroom, so that one matrix's scale does not pass for another's."""
    return weights.abs().max() / largest_code * (1 + 3 * torch.rand(()))


def round_to_fp4(groups: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    """The packed bytes and their values, with the groups joined to rows again."""
    steps = ((groups / scales).abs()[..., None] - E2M1).abs().argmin(-1)
    codes = (steps + 8 * (groups < 0)).flatten(-2).to(torch.uint8)
    return codes[..., 0::2] | codes[..., 1::2] << 4, (E2M1[steps] * groups.sign() * scales).flatten(-2)


def nvfp4(weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    groups, second = weights.unflatten(-1, (-1, 16)), matrix_scale(weights, 6 * LARGEST_E4M3)
    scales = (groups.abs().amax(-1) / 6 / second).to(E4M3)
    packed, values = round_to_fp4(groups, scales.float()[..., None] * second)
    return packed, scales, second, values


def modelopt_nvfp4(name: str, weights: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    packed, scales, second, values = nvfp4(weights)
    stem = name.removesuffix("weight") if name.endswith(".weight") else f"{name}_"
    return {name: packed, f"{name}_scale": scales, f"{name}_scale_2": second, f"{stem}input_scale": second * 7}, values


def compressed_nvfp4(name: str, weights: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    packed, scales, second, values = nvfp4(weights)
    return {f"{name}_packed": packed, f"{name}_scale": scales, f"{name}_global_scale": 1 / second[None]}, values


def exponents(groups: Tensor, largest_code: float) -> Tensor:
    return (groups.abs().amax(-1) / largest_code).log2().ceil()


def compressed_mxfp4(name: str, weights: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    groups = weights.unflatten(-1, (-1, 32))
    powers = exponents(groups, 6)
    packed, values = round_to_fp4(groups, powers.exp2()[..., None])
    return {f"{name}_packed": packed, f"{name}_scale": (powers + 127).to(torch.uint8)}, values


def mxfp8(name: str, weights: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    groups = weights.unflatten(-1, (-1, 32))
    powers = exponents(groups, LARGEST_E4M3)
    codes = (groups / powers.exp2()[..., None]).to(E4M3)
    stored = {name: codes.flatten(-2), f"{name}_scale_inv": (powers + 127).to(torch.uint8)}
    return stored, (codes.float() * powers.exp2()[..., None]).flatten(-2)


def tensor_fp8(name: str, weights: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    scale = matrix_scale(weights, LARGEST_E4M3).clamp(min=1e-9)
    codes = (weights / scale).to(E4M3)
    return {name: codes, f"{name}_scale": scale}, codes.float() * scale


def pack_all(saved: Saved, pattern: str, pack: Pack) -> dict[str, Tensor]:
    """Packs the matrices in whose names the expression occurs, and returns the values that they now have."""
    values = {}
    for name in [name for name in sorted(saved.tensors) if re.search(pattern, name)]:
        if saved.tensors[name].dim() in (2, 3) and saved.tensors[name].is_floating_point():
            stored, values[name] = pack(name, saved.tensors.pop(name).float())
            saved.tensors |= stored
    return values


def load_twin(model: Model, folder: Path) -> Model:
    """The model with the values that its packed weights have."""
    return type(model).from_pretrained(folder, attn_implementation="eager", experts_implementation="eager")


@dataclass
class Quantized:
    """A case's `edit`, `forward` and `run`. transformers runs a twin that holds the rounded weights."""

    packs: Mapping[str, Pack]  # by an expression for names
    config: Mapping[str, Any] | None = None
    modelopt_config: Mapping[str, Any] | None = None
    scales: Sequence[str] = ()  # tensors that the GGUF must have
    twin: Path = Path()

    def edit(self, saved: Saved) -> None:
        self.twin = shutil.copytree(saved.folder, saved.folder.parent / "twin")
        twin = Saved(self.twin)
        for pattern, pack in self.packs.items():
            saved.matching(pattern)
            twin.tensors |= pack_all(saved, pattern, pack)
        twin.write()
        if self.config:
            saved.config.get("text_config", saved.config)["quantization_config"] = self.config
        if self.modelopt_config:
            saved.write_json("hf_quant_config.json", {"quantization": self.modelopt_config})

    def forward(self, model: Model, ids: Tensor) -> Tensor:
        return load_twin(model, self.twin)(input_ids=ids).logits

    def run(self, gguf: Path, ids: list[int]) -> np.ndarray:
        if missing := [name for name in self.scales if f"{name}.scale".encode() not in gguf.read_bytes()]:
            raise Failed(f"the file has no scale for {', '.join(missing)}")
        return Runtime(gguf).evaluate(ids)
