"""Runs a check in a process of its own: llama.cpp aborts on some faults, and a case may patch transformers."""

import os
import re
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from .case import Failed

LIMIT_SECONDS = 600


def run_child(check: Callable[[], str], folder: Path) -> int:
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    signal.alarm(LIMIT_SECONDS)
    try:
        status, verdict = 0, check()
    except Failed as failure:
        status, verdict = 1, str(failure)
    except Exception as error:
        traceback.print_exc()
        place = traceback.extract_tb(error.__traceback__)[-1]
        status, verdict = 1, f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {error}"
    (folder / "verdict").write_text(" ".join(verdict.split()))
    sys.stdout.flush()
    return status


def complaints(log: Path) -> str:
    """The first lines in which llama.cpp says what is wrong."""
    pattern = re.compile(r"error|failed|GGML_ASSERT|what\(\)|^/\S+:\d+: ", re.IGNORECASE)
    return " | ".join(
        [line[-250:] for line in log.read_text(errors="replace").splitlines() if pattern.search(line)][:2]
    )


def run_isolated(check: Callable[[], str], folder: Path) -> tuple[bool, str]:
    """Whether the check passed, and its line. All that it prints goes to the folder's log."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            status = run_child(check, folder)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    verdict = folder / "verdict"
    line = verdict.read_text() if verdict.exists() else f"llama.cpp ended the process with status {status}"
    if status != 0 and line.startswith("llama.cpp"):
        line += f": {complaints(folder / 'log')}"
    return status == 0, line
