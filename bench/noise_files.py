"""GGUFs and statistics of noise, for the benchmarks."""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

F32, F16, BF16 = 0, 1, 30
SPAN = 4096
TOKENS = 1 << 17
Shapes = dict[str, tuple[int, ...]]
SAME_INPUT = {"attn_k": "attn_q", "attn_v": "attn_q", "ffn_up_exps": "ffn_gate_exps"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    type: int
    chunks: Iterable[bytes]  # none leaves a hole of zeros


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def field(value: object) -> bytes:
    if isinstance(value, list):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(text, value))
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)


def write_gguf(path: Path, keys: dict[str, object], tensors: list[Tensor]) -> Path:
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    header += b"".join(text(key) + field(value) for key, value in keys.items())
    offsets = [0]
    for tensor in tensors:
        rank = len(tensor.shape)
        header += text(tensor.name) + struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], tensor.type, offsets[-1])
        size = math.prod(tensor.shape) * (4 if tensor.type == F32 else 2)
        offsets.append(offsets[-1] + size + -size % 32)
    header += bytes(-len(header) % 32)
    with path.open("wb") as file:
        file.write(header)
        for tensor, offset in zip(tensors, offsets, strict=False):
            file.seek(len(header) + offset)
            file.writelines(tensor.chunks)
        file.truncate(len(header) + offsets[-1])
    return path


def noise(shape: tuple[int, ...]) -> Iterator[bytes]:
    weights = 0.02 * np.random.default_rng(1).standard_normal(shape[-2:], np.float32)
    yield from [(weights.view(np.uint32) >> 16).astype(np.uint16).tobytes()] * math.prod(shape[:-2])


def span_widths(columns: int) -> list[int]:
    return [min(SPAN, columns - first) for first in range(0, columns, SPAN)]


def triangles(columns: int, copies: int) -> Iterator[bytes]:
    """The correlations of inputs with one shared cause."""
    loads = np.random.default_rng(2).uniform(-0.7, 0.7, SPAN).astype(np.float32)
    rows = ((loads[i] * loads[:i]).astype(np.float16).tobytes() for width in span_widths(columns) for i in range(width))
    yield from [b"".join(rows)] * copies


def write_statistics(
    path: Path, shapes: Shapes, *, moments: bool = True, each_expert: bool = False, filled: bool = True
) -> Path:
    tensors, shared = [], []
    for name, shape in shapes.items():
        columns, matrices = shape[-1], math.prod(shape[:-2])
        sums = TOKENS * np.random.default_rng(3).lognormal(size=columns).astype(np.float32)
        tensors.append(Tensor(f"{name}.in_sum2", (matrices, columns), F32, [sums.tobytes()] * matrices))
        tensors.append(Tensor(f"{name}.counts", (matrices, 1), F32, [struct.pack("<f", TOKENS)] * matrices))
        if not moments:
            continue
        role = name.split(".")[-2]
        other = name.replace(role, SAME_INPUT.get(role, "none"))
        if other in shapes:
            shared.append(f"{name}={other}")
            continue
        count = sum(width * (width - 1) // 2 for width in span_widths(columns))
        tensors.append(Tensor(f"{name}.correlations", (count,), F16, triangles(columns, 1) if filled else []))
        if each_expert and matrices > 1:
            tensors.append(Tensor(f"{name}.expert_correlations", (matrices, count), F16, triangles(columns, matrices)))
    keys: dict[str, object] = {"general.type": "imatrix", "imatrix.datasets": ["noise"]}
    keys |= {"imatrix.chunk_count": TOKENS // 512, "imatrix.chunk_size": 512}
    if moments:
        keys |= {"togguf.statistics.version": 1, "togguf.statistics.span": SPAN}
        keys |= {"togguf.statistics.shared_inputs": shared}
    return write_gguf(path, keys, tensors)
