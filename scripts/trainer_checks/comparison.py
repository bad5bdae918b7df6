"""Two folders that should hold the same model."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from model_checks.case import Case, Failed
from model_checks.check import Trial

# (togguf, an empty folder) -> a line
Check = Callable[[Path, Path], str]


def saved_trial(case: Case, togguf: Path, folder: Path) -> Trial:
    trial = Trial(case, togguf, folder)
    trial.save()
    return trial


def copy_of(trial: Trial, name: str) -> Path:
    """Under the checkpoint's own name, since that is written into the file."""
    return shutil.copytree(trial.checkpoint, trial.folder / name / trial.checkpoint.name)


def require_same(trial: Trial, found: Path, expected: Path, tolerance: float, flags: Sequence[str | Path] = ()) -> str:
    """Converts both to F32. No weight may differ by more than `tolerance`, and nothing else at all."""
    files = trial.folder / "found.gguf", trial.folder / "expected.gguf"
    trial.run_togguf(found, files[0], "--allow-requantize", "--tensor-type", ".=f32", *flags)
    trial.run_togguf(expected, files[1])
    ours, theirs = (np.fromfile(file, np.float32) for file in files)
    if ours.shape != theirs.shape:
        raise Failed(f"the file has {ours.nbytes} bytes, against {theirs.nbytes} from the library's weights")
    differs = ours.view(np.uint32) != theirs.view(np.uint32)
    error = float(np.abs(ours[differs] - theirs[differs]).max(initial=0))
    if not error <= tolerance:
        raise Failed(f"a weight is {error:.1e} off the library's, past the tolerance of {tolerance:.0e}")
    return f"within {error:.0e} of the library's weights" if error else "equal to the library's weights"
