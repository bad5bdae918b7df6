"""The clip that an audio tower hears, and what transformers makes of it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from .case import Audio, Model
from .reference import as_f32

RATE = 16_000


def clip(audio: Audio) -> np.ndarray:
    """A rising tone over noise that swells and fades, so that no two frames are alike."""
    time = np.arange(audio.samples) / RATE
    noise = np.random.default_rng(0).standard_normal(audio.samples) * (0.06 + 0.05 * np.sin(7 * time))
    return (noise + 0.3 * np.sin(2 * np.pi * (200 + 100 * time) * time)).astype(np.float32)


def extractor(audio: Audio) -> Any:
    return getattr(transformers, audio.extractor)(**audio.options)


def save_extractor(audio: Audio, folder: Path) -> None:
    """As a processor of transformers 5 saves it, which leaves preprocessor_config.json to the images."""
    settings = json.loads(extractor(audio).to_json_string())
    (folder / "processor_config.json").write_text(json.dumps({"feature_extractor": settings}))


def expected_rows(audio: Audio, model: Model) -> np.ndarray:
    inputs = extractor(audio)([clip(audio)], sampling_rate=RATE, return_tensors="pt", **audio.call)
    rows = audio.embed(model, {key: as_f32(value) for key, value in inputs.items()})
    return rows.reshape(-1, rows.shape[-1]).numpy()
