"""Has each library save a tiny model, and holds what togguf makes of that against what the library makes of it."""

import argparse
import importlib
import tempfile
from functools import partial
from pathlib import Path

import torch
import transformers
from model_checks.isolation import run_isolated

from . import mlx_saves, packed


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-trainers", description=__doc__)
    parser.add_argument("togguf", metavar="TOGGUF", type=Path)
    parser.add_argument("names", metavar="NAME", nargs="*", help="how a check's name starts, such as awq or mlx-layout")
    options = parser.parse_args()
    checks = packed.CHECKS | mlx_saves.checks()
    chosen = {name: check for name, check in checks.items() if name.startswith(tuple(options.names or [""]))}
    if not chosen:
        parser.error(f"no check starts with {options.names}")

    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    # What every check needs is loaded once, before the forks.
    for module in ("models.llama.modeling_llama", "tokenization_utils_tokenizers"):
        importlib.import_module(f"transformers.{module}")
    failed = 0
    for name, check in chosen.items():
        with tempfile.TemporaryDirectory() as scratch:
            passed, line = run_isolated(partial(check, options.togguf.absolute(), Path(scratch)), Path(scratch))
        print(f"{'ok  ' if passed else 'FAIL'}  {name}: {line}", flush=True)
        failed += not passed
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return 1 if failed else 0


raise SystemExit(main())
