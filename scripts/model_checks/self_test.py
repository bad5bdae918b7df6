"""Shows that the check can fail: damages a converted file that passes, and requires the damage to be caught."""

import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .case import Case, Failed, Part
from .cases import llama, qwen
from .check import Differs, Trial
from .isolation import run_isolated

GGUF_F32 = 6
GGUF_STRING = 8
GGUF_ARRAY = 9


def replace_once(file: Path, old: bytes, new: bytes) -> None:
    data = file.read_bytes()
    if data.count(old) != 1 or len(old) != len(new):
        raise Failed(f"{file.name} does not hold the bytes to damage just once")
    file.write_bytes(data.replace(old, new))


def skip_repack(trial: Trial) -> None:
    """Leaves one layer's queries in transformers' order."""
    weights = trial.model.model.layers[1].self_attn.q_proj.weight.detach()
    repacked = weights.reshape(trial.model.config.num_attention_heads, 2, -1, weights.shape[1]).transpose(1, 2)
    replace_once(trial.gguf, repacked.contiguous().numpy().tobytes(), weights.numpy().tobytes())


def raise_rope_base(trial: Trial) -> None:
    """By one percent."""
    key, base = b"llama.rope.freq_base", trial.model.config.rope_parameters["rope_theta"]
    replace_once(trial.gguf, *(key + struct.pack("<If", GGUF_F32, value) for value in (base, base * 1.01)))


def rename_pre_tokenizer(trial: Trial) -> None:
    key = b"tokenizer.ggml.pre" + struct.pack("<IQ", GGUF_STRING, 5)
    replace_once(trial.gguf, key + b"qwen2", key + b"gpt-2")


def shift_image_mean(trial: Trial) -> None:
    key, red = b"clip.vision.image_mean", qwen.QWEN3_IMAGE.options["image_mean"][0]
    entries = (key + struct.pack("<IIQf", GGUF_ARRAY, GGUF_F32, 3, value) for value in (red, red + 0.02))
    replace_once(trial.projector, *entries)


def require_caught(case: Case, damage: Callable[[Trial], None], part: str, togguf: Path, folder: Path) -> str:
    trial = Trial(case, togguf, folder)
    trial.save()
    trial.convert()
    # In a process of its own, since llama.cpp keeps the file mapped.
    (folder / "undamaged").mkdir()
    passed, line = run_isolated(trial.compare, folder / "undamaged")
    if not passed:
        raise Failed(f"fails before any damage: {line}")
    damage(trial)
    try:
        line = trial.compare()
    except Differs as difference:
        line = str(difference)
        if caught := [each for each in line.split("; ") if each.startswith(part) and "transformers'" in each]:
            return f"caught: {caught[0]}"
    raise Failed(f"the damage went unnoticed: {line}")


def self_tests() -> dict[str, Callable[[Path, Path], str]]:
    cases = {case.name: case for case in llama.CASES + qwen.CASES}
    return {
        "broken-repack": partial(require_caught, cases["llama3"], skip_repack, "logits"),
        "broken-rope": partial(require_caught, cases["llama3"], raise_rope_base, "logits"),
        "broken-tokenizer": partial(require_caught, cases["qwen3"], rename_pre_tokenizer, Part.TOKENS.value),
        "broken-tower": partial(require_caught, cases["qwen3-vl"], shift_image_mean, Part.IMAGE.value),
    }
