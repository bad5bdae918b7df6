"""What a case says. The files in cases/ need little else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from .saved import Saved
from .vocabularies import Vocabulary

# transformers' models and torch's tensors, which the type checker does not see.
Model = Any
Tensor = Any

# An error is the distance between two rows over the length of transformers' row, at the worst position.
TOLERANCE = 1e-4
# ggml's CPU backend looks GELU up in a table of F16, and rounds the input of a convolution to F16.
F16_TOLERANCE = 4e-3

# Widths for a decoder with the usual option names. The epsilon is large so that a wrong one shows.
SMALL: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-3,
}


def rope(base: float = 700.0, kind: str = "default", **options: Any) -> dict[str, Any]:
    """A value for `rope_parameters`. With a small base, every pair of a head turns within a few tokens."""
    return {"rope_type": kind, "rope_theta": base, **options}


class Output(Enum):
    LOGITS = "logits"
    TOKEN_EMBEDDINGS = "token embeddings"
    POOLED = "pooled embedding"  # or a classifier's scores; by the pooling that the GGUF names


class Part(Enum):
    TOKENS = "token ids"
    OUTPUT = "output"
    IMAGE = "image"
    AUDIO = "audio"


@dataclass(frozen=True, kw_only=True)
class Known:
    """A difference that is llama.cpp's. The case fails if the difference has gone."""

    part: Part
    reason: str
    # Makes transformers' model do what llama.cpp does, after which the two must agree. It proves the reason.
    emulate: Callable[[Model], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Vision:
    """Converts the tower too, and compares its embeddings of one image."""

    # transformers' image processor. None where `edit` writes preprocessor_config.json.
    processor: str | None
    options: Mapping[str, Any] = field(default_factory=dict)
    # Of a size that neither side resizes, since they resample differently.
    width: int
    height: int
    # One color in place of noise, for a processor that resizes every image.
    color: tuple[int, int, int] | None = None
    # (model, the processor's tensors) -> a row for each image token. The default calls get_image_features.
    embed: Callable[[Model, Mapping[str, Tensor]], Tensor] | None = None
    # Fields of mtmd_context_params, such as image_min_tokens.
    runtime_options: Mapping[str, Any] = field(default_factory=dict)
    # Those of llama.cpp's rows that count, where it adds tiles that must be resized.
    rows: slice = field(default_factory=lambda: slice(None))
    compared: bool = True
    tolerance: float = F16_TOLERANCE


@dataclass(frozen=True, kw_only=True)
class Audio:
    """Converts the audio tower too, and compares its embeddings of one clip."""

    # transformers' feature extractor, the arguments of its constructor, and those of its call.
    extractor: str
    options: Mapping[str, Any] = field(default_factory=dict)
    call: Mapping[str, Any] = field(default_factory=dict)
    samples: int  # at 16 kHz
    # (model, the extractor's tensors) -> a row for each audio token
    embed: Callable[[Model, Mapping[str, Tensor]], Tensor]
    tolerance: float = F16_TOLERANCE


@dataclass(frozen=True, kw_only=True)
class Merge:
    """An adapter that togguf merges. The result is held against PEFT's merge_and_unload()."""

    # The arguments of peft's LoraConfig. Without target_modules, every linear layer and stack of experts is adapted.
    options: Mapping[str, Any] = field(default_factory=dict)
    scale: float = 1.0
    # Added to the tokenizer, which is then saved with the adapter. The embedding is resized to fit.
    added_tokens: Sequence[str] = ()
    # Against the adapted model instead, where PEFT's merge changes a tied twin that training did not.
    as_trained: bool = False
    # Changes the saved adapter's tensors and config in a way that keeps their meaning.
    edit: Callable[[dict[str, Tensor], dict[str, Any]], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    vocabulary: Vocabulary

    # transformers' class, and the arguments of its config. The vocabulary's size and special ids are filled in.
    model: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    # Changes the random model before it is saved and run.
    prepare: Callable[[Model], None] | None = None
    # Changes the saved checkpoint in a way that keeps its meaning. With no `model`, it writes all of it.
    edit: Callable[[Saved], None] | None = None
    # Further names in config.json's "architectures". Each must convert to the same bytes.
    aliases: Sequence[str] = ()
    # The arguments of peft's LoraConfig, for an adapter that is converted apart and applied by llama.cpp.
    adapter: Mapping[str, Any] | None = None
    merges: Sequence[Merge] = ()
    # The model that this one drafts tokens for. It is converted into target/, and `forward` finds it as model.target.
    target: "Case | None" = None
    # For `togguf convert`, which gets `--type f32` unless these name a type.
    arguments: Sequence[str] = ()

    output: Output = Output.LOGITS
    token_count: int = 48
    # (model, ids of shape [1, n]) -> the expected rows. The default is the logits or the last hidden state.
    forward: Callable[[Model, Tensor], Tensor] | None = None
    # (the GGUF, ids) -> llama.cpp's rows, for a model that does not run on tokens alone.
    run: Callable[[Path, list[int]], Any] | None = None
    # False where transformers has no such model: the file must then load and give finite rows.
    compared: bool = True
    tolerance: float = TOLERANCE
    vision: Vision | None = None
    audio: Audio | None = None
    known: Sequence[Known] = ()
    seed: int = 0

    @property
    def architectures(self) -> list[str]:
        return [*([self.model] if self.model else []), *self.aliases]


class Failed(Exception):
    """What a case found wrong, in a line."""
