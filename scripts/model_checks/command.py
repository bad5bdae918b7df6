"""Builds a tiny model of each family with transformers, converts it, and compares what llama.cpp makes of it."""

import argparse
import importlib
import json
import pkgutil
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import transformers

from . import cases
from .case import Case, Failed, Merge
from .cases.merges import takes_any_adapter
from .check import check_case
from .isolation import run_isolated
from .published import check_published_granite
from .published_encoders import PUBLISHED_ENCODERS
from .self_test import self_tests

# (togguf, an empty folder) -> a line
Check = Callable[[Path, Path], str]


def load_lineages() -> dict[str, list[Case]]:
    names = sorted(module.name for module in pkgutil.iter_modules(cases.__path__))
    return {name: importlib.import_module(f"{cases.__name__}.{name}").CASES for name in names}


def check_coverage(all_cases: list[Case], togguf: Path, _folder: Path) -> str:
    listing = subprocess.run([togguf, "families", "--json"], capture_output=True, check=True).stdout
    listed = {name for family in json.loads(listing)["families"] for name in family["architectures"]}
    comparable = listed & set(dir(transformers))
    compared = {name for case in all_cases if case.compared for name in case.architectures}
    if missing := sorted(comparable - compared):
        raise Failed(f"no case compares {', '.join(missing)}")
    return f"all {len(comparable)} of togguf's {len(listed)} architecture names that transformers has are compared"


def choose_checks(names: list[str], merged: bool) -> dict[str, Check]:
    """Raises KeyError for a name that chooses nothing."""
    checks: dict[str, Check] = {}
    names_of: dict[str, set[str]] = {}
    lineages = load_lineages()
    for lineage, members in lineages.items():
        for case in members:
            assert case.name not in checks, f"two cases are named {case.name}"
            if merged and not takes_any_adapter(case):
                continue
            checks[case.name] = partial(check_case, replace(case, merges=[Merge()]) if merged else case)
            names_of[case.name] = {lineage, *case.architectures}
    for name, check in self_tests().items():
        checks[name], names_of[name] = check, {"self-test"}
    checks["coverage"] = partial(check_coverage, [case for members in lineages.values() for case in members])

    chosen = {} if names else dict(checks)
    checks["published-granite"] = check_published_granite
    for name, check in PUBLISHED_ENCODERS.items():
        checks[name], names_of[name] = check, {"published-encoders"}
    for name in names:
        # A case's own name comes first, so that it can be run alone even if its lineage shares the name.
        matches = [name] if name in checks else [each for each in names_of if name.rstrip("/") in names_of[each]]
        if not matches:
            raise KeyError(name)
        chosen |= {each: checks[each] for each in matches}
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-models", description=__doc__)
    parser.add_argument("togguf", metavar="TOGGUF", type=Path)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        help="a case, a lineage such as qwen/, an architecture, self-test or coverage",
    )
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep each case's files and log in DIR/CASE")
    parser.add_argument("--merged", action="store_true", help="merge a LoRA adapter into each case's model")
    options = parser.parse_intermixed_args()
    if not options.togguf.is_file():
        parser.error(f"{options.togguf} is not a file")
    try:
        checks = choose_checks(options.names, options.merged)
    except KeyError as unknown:
        parser.error(f"{unknown} is no case, lineage or architecture of a case")

    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    # What every case needs is loaded once, before the forks.
    for module in ("models.llama.modeling_llama", "tokenization_utils_tokenizers", "image_processing_backends"):
        importlib.import_module(f"transformers.{module}")

    failed = 0
    for name, check in checks.items():
        with tempfile.TemporaryDirectory() as scratch:
            passed, line = run_isolated(partial(check, options.togguf.absolute(), Path(scratch)), Path(scratch))
            if options.keep:
                shutil.copytree(scratch, options.keep / name, dirs_exist_ok=True)
        print(f"{'ok  ' if passed else 'FAIL'}  {name}: {line}", flush=True)
        failed += not passed
    print(f"{len(checks) - failed} passed, {failed} failed")
    return 1 if failed else 0
