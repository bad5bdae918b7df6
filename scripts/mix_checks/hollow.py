"""Writes GGUF files whose weights are a hole, and importance matrices for them."""

import math
import struct
from collections.abc import Mapping
from pathlib import Path

Scalar = bool | int | float | str
Key = Scalar | list[bool] | list[int] | list[float]
Shape = tuple[int, ...]  # ggml's order: the row's length first

ALIGNMENT = 32
F16 = 1
ARRAY = 9
# GGUF's number for each of Python's types, and struct's letter.
VALUE_TYPES = {int: (4, "I"), float: (6, "f"), bool: (7, "?"), str: (8, "")}


def packed(value: Scalar) -> bytes:
    if isinstance(value, str):
        return struct.pack("<Q", len(value)) + value.encode()
    return struct.pack("<" + VALUE_TYPES[type(value)][1], value)


def typed(value: Key) -> bytes:
    if not isinstance(value, list):
        return packed(VALUE_TYPES[type(value)][0]) + packed(value)
    return struct.pack("<IIQ", ARRAY, VALUE_TYPES[type(value[0])][0], len(value)) + b"".join(map(packed, value))


def write_gguf(path: Path, keys: Mapping[str, Key], tensors: Mapping[str, Shape]) -> None:
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(keys))]
    parts += [packed(name) + typed(value) for name, value in keys.items()]
    offset = 0
    for name, shape in tensors.items():
        parts.append(packed(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, F16, offset))
        offset += 2 * math.prod(shape)
        offset += -offset % ALIGNMENT
    with path.open("wb") as file:
        size = file.write(b"".join(parts))
        file.truncate(size + -size % ALIGNMENT + offset)


def write_imatrix(path: Path, tensors: Mapping[str, Shape]) -> None:
    """In the legacy format, with equal importance for every column of every matrix."""
    parts = [packed(len(tensors))]
    for name, shape in tensors.items():
        count = shape[0] * math.prod(shape[2:])
        parts += [packed(len(name)), name.encode(), packed(1), packed(count), packed(1.0) * count]
    path.write_bytes(b"".join(parts))
