"""Writes a checkpoint whose weights are holes, with a tokenizer of full size."""

import itertools
import json
import math
import string
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers

from .tensors import Tensors

SHARD_BYTES = 5 * 10**9
ITEM_BYTES = {"I64": 8, "F32": 4, "I32": 4, "BF16": 2, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E8M0": 1}


def shard_headers(tensors: Tensors) -> Iterator[tuple[dict[str, Any], int]]:
    header: dict[str, Any] = {}
    size = 0
    for name, (dtype, shape) in tensors.items():
        length = ITEM_BYTES[dtype] * math.prod(shape)
        if header and size + length > SHARD_BYTES:
            yield header, size
            header, size = {}, 0
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (size, size + length)}
        size += length
    yield header, size


def write_shards(folder: Path, tensors: Tensors) -> None:
    shards = list(shard_headers(tensors))
    weight_map: dict[str, str] = {}
    for number, (header, size) in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        with (folder / name).open("wb") as file:
            start = file.write(struct.pack("<Q", len(text)) + text)
            # compressed-tensors' weight_shape is read while planning.
            for tensor, entry in header.items():
                if tensor.endswith(".weight_shape"):
                    rows, words = tensors[tensor.replace("_shape", "_packed")].shape
                    file.seek(start + entry["data_offsets"][0])
                    file.write(struct.pack("<2i", rows, 8 * words))
            file.truncate(start + size)
        weight_map |= dict.fromkeys(header, name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}, indent=2))


def write_tokenizer(folder: Path, size: int) -> None:
    """Byte-level BPE over every short word."""
    tokens = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    words = (letters for length in (2, 3, 4) for letters in itertools.product(string.ascii_lowercase, repeat=length))
    merges = [("".join(letters[:-1]), letters[-1]) for letters in itertools.islice(words, size - len(tokens))]
    tokens += [start + end for start, end in merges]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(tokens[:1])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": tokens[0], "eos_token": tokens[0]}))
