"""Turns a Hugging Face checkpoint into quantized GGUF for llama.cpp and Ollama, in one pass.

    import togguf
    togguf.convert("./Qwen3-8B", "qwen3.gguf", type="q4_k_m")

Each function is the command of its name. Its keywords are in togguf.options, and its result in togguf.results.
"""

from typing import Unpack

from . import _core, options, results
from ._reading import read
from ._run import run
from ._words import items_of
from .errors import Error, InputError, SystemFailure, ToggufWarning, UsageError
from .options import PathLike, Paths, Texts
from .results import CalibrateReport, ConvertReport, CreateReport, Inspection, Notice, ScoreReport, VerifyReport

__version__ = _core.version()
__all__ = [
    "CalibrateReport",
    "ConvertReport",
    "CreateReport",
    "Error",
    "InputError",
    "Inspection",
    "Notice",
    "ScoreReport",
    "SystemFailure",
    "ToggufWarning",
    "UsageError",
    "VerifyReport",
    "calibrate",
    "convert",
    "create",
    "inspect",
    "options",
    "results",
    "score",
    "verify",
]


def convert(
    source: PathLike, output: PathLike | None = None, type: Texts | None = None, **more: Unpack[options.ConvertOptions]
) -> ConvertReport:
    """Converts a checkpoint or a GGUF, or goes on from where the same call stopped.

    `type` is by default the source's precision. With several, "{type}" in `output` becomes each one's name.
    """
    return read(ConvertReport, run("convert", [source], options.ConvertOptions, more, output=output, type=type))


def create(
    name: str, source: PathLike | None = None, type: str | None = None, **more: Unpack[options.CreateOptions]
) -> CreateReport:
    """Writes a model straight into Ollama's store, from `source` or else from a Modelfile."""
    return read(CreateReport, run("create", [name], options.CreateOptions, more, source=source, type=type))


def verify(files: Paths, **more: Unpack[options.VerifyOptions]) -> VerifyReport:
    """Checks that GGUFs load, run and match their source. A fault raises nothing, but makes the report false."""
    return read(VerifyReport, run("verify", items_of(files), options.VerifyOptions, more))


def inspect(path: PathLike, **more: Unpack[options.Callbacks]) -> Inspection:
    """Describes a GGUF or a checkpoint from its headers."""
    return read(Inspection, run("inspect", [path], options.Callbacks, more))


def calibrate(
    source: PathLike, output: PathLike | None = None, **more: Unpack[options.CalibrateOptions]
) -> CalibrateReport:
    """Runs the model over the files in `text`, and writes the statistics that `imatrix` takes. Needs llama.cpp."""
    return read(CalibrateReport, run("calibrate", [source], options.CalibrateOptions, more, output=output))


def score(reference: PathLike, files: Paths, **more: Unpack[options.ScoreOptions]) -> ScoreReport:
    """Measures how far each GGUF's predictions lie from the reference's, on the files in `text`. Needs llama.cpp."""
    return read(ScoreReport, run("score", [reference, *items_of(files)], options.ScoreOptions, more))
