"""Each function's keyword arguments. One means what the flag of that name does: see `togguf COMMAND --help`."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

from .results import Notice

# A string may also be an org/name, hf://... or s3://..., wherever the command takes one.
PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
Texts = str | Sequence[str]
Adapters = Paths | Mapping[str, float] | Mapping[PathLike, float]  # to merge, or each with its scale
Size = int | str  # bytes, or as in "48G"


class Callbacks(TypedDict, total=False):
    """They run on the calling thread. An exception from one stops the work, and is raised once it has stopped."""

    progress: Callable[[int, int], object] | None  # done and total, about ten times a second
    on_step: Callable[[str], object] | None  # before each long part of the work
    on_notice: Callable[[Notice], object] | None  # in place of a ToggufWarning


class ResourceOptions(Callbacks, total=False):
    threads: int | None
    memory: Size | None  # on top of what the process holds


class StreamOptions(ResourceOptions, total=False):
    io: Literal["auto", "mmap", "direct", "sync"] | None


class CheckpointOptions(TypedDict, total=False):
    lora: Adapters | None
    base: PathLike | None
    pre_tokenizer: str | None


class QuantizeOptions(TypedDict, total=False):
    save_recipe: PathLike | None
    imatrix: Paths | None
    no_feedback: bool
    include_weights: Texts | None
    exclude_weights: Texts | None
    tensor_type: Texts | Mapping[str, str] | None  # "REGEX=TYPE", or a type for each
    tensor_type_file: Paths | None
    output_tensor_type: str | None
    token_embedding_type: str | None
    leave_output_tensor: bool
    pure: bool
    allow_requantize: bool
    prune_layers: int | Sequence[int] | None


class MetadataOptions(TypedDict, total=False):
    set: Texts | Mapping[str, str | float | bool] | None  # "KEY=[TYPE:]VALUE", or a value for each
    unset: Texts | None
    chat_template: PathLike | None


class ConvertOptions(CheckpointOptions, QuantizeOptions, MetadataOptions, StreamOptions, total=False):
    fit: Size | Sequence[Size] | None  # one file for each; also as in "3.5bpw"
    variant: Texts | Mapping[str, str] | None  # "NAME=TYPE RULE...", or "TYPE RULE..." for each name
    dry_run: bool
    mmproj: PathLike | None
    mmproj_type: str | None
    prediction_layers: bool
    split_max_size: Size | None
    split_max_tensors: int | None
    no_tensor_first_split: bool
    checksums: bool
    part: str | None  # "I/N", "auto" or "auto/N"
    save_plan: PathLike | None
    plan: PathLike | None
    scratch: PathLike | None
    on_file: PathLike | None  # a program
    on_file_arg: Texts | None


class CreateOptions(CheckpointOptions, QuantizeOptions, MetadataOptions, StreamOptions, total=False):
    modelfile: PathLike | None
    fit: Size | None
    store: PathLike | None
    ollama_version: str | None
    no_mmproj: bool


class VerifyOptions(CheckpointOptions, StreamOptions, total=False):
    source: PathLike | None
    prediction_layers: bool
    prune_layers: int | Sequence[int] | None
    report: PathLike | None
    strict: bool
    runtime: Paths | None
    no_runtime: bool
    timeout: int | None
    load_limit: Size | None


class RuntimeOptions(ResourceOptions, total=False):
    text: Paths | None  # files of plain text, or of chats in *.jsonl
    chunks: int | None
    chunk_tokens: int | None
    parse_special: bool
    lora: Adapters | None
    pre_tokenizer: str | None
    runtime: PathLike | None
    gpu_layers: int | None
    work_dir: PathLike | None


class CalibrateOptions(RuntimeOptions, total=False):
    plain_imatrix: PathLike | None
    part: str | None
    dry_run: bool
    diagonal_only: bool
    span: int | None
    max_size: Size | None
    type: str | None
    prediction_layers: bool


class ScoreOptions(RuntimeOptions, total=False):
    logits: PathLike | None
    svg: PathLike | None
