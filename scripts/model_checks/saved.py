"""A saved checkpoint, open for a case to change."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file


def random_tensor(*shape: int) -> Any:
    """A matrix that keeps the size of its input, or a vector around 1."""
    return torch.randn(shape) * shape[-1] ** -0.5 if len(shape) > 1 else 1 + 0.3 * torch.randn(shape)


class Saved:
    """Change `config` and `tensors` in place; they are written back afterwards."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.weights_name = "model.safetensors"
        is_saved = (folder / "config.json").exists()
        self.config: dict[str, Any] = self.read_json("config.json") if is_saved else {}
        stored = load_file(folder / "model.safetensors") if is_saved else {}
        self.tensors: dict[str, Any] = {name: tensor.clone() for name, tensor in stored.items()}

    def read_json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())

    def write_json(self, name: str, value: Any) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(value, indent=1))

    def unset(self, *keys: str) -> None:
        for key in keys:
            del self.config[key]

    def add(self, name: str, *shape: int) -> None:
        self.tensors[name] = random_tensor(*shape)

    def matching(self, pattern: str) -> list[str]:
        """The names in which a regular expression occurs, of which there must be some."""
        names = sorted(name for name in self.tensors if re.search(pattern, name))
        if not names:
            raise KeyError(f"no tensor matches {pattern}")
        return names

    def rename(self, pattern: str, replacement: str) -> None:
        moved = {re.sub(pattern, replacement, name): self.tensors.pop(name) for name in self.matching(pattern)}
        self.tensors.update(moved)

    def duplicate(self, pattern: str, replacement: str) -> None:
        for name in self.matching(pattern):
            self.tensors[re.sub(pattern, replacement, name)] = self.tensors[name].clone()

    def remove(self, pattern: str) -> None:
        for name in self.matching(pattern):
            del self.tensors[name]

    def write(self) -> None:
        if self.config:
            self.write_json("config.json", self.config)
        tensors = {name: tensor.contiguous().clone() for name, tensor in self.tensors.items()}
        save_file(tensors, self.folder / self.weights_name, metadata={"format": "pt"})


def save_under_own_names(model: Any) -> None:
    """For `prepare`: the tensors keep the names that they have in transformers, not the published ones."""
    model.save_pretrained = partial(model.save_pretrained, save_original_format=False)


def as_in_memory(saved: Saved) -> None:
    """As a trainer saves the state of a model, under the names that transformers gives it on loading."""
    saved.tensors = transformers.AutoModelForCausalLM.from_pretrained(saved.folder).state_dict()
