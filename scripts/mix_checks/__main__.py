"""Compares the type of each tensor between togguf and llama.cpp's quantizer, for GGUF files of every architecture."""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .hollow import write_imatrix
from .models import ARCHITECTURES, LAYERS, Outline, write_model
from .quantizers import Flags, Refused, ask_llama_cpp, ask_togguf

EVERY_MIX = """f32 f16 bf16 q8_0 q6_k q5_k_m q5_k_s q5_1 q5_0 q4_k_m q4_k_s q4_1 q4_0 iq4_nl iq4_xs mxfp4_moe q3_k_m
q3_k_l q3_k_s iq3_m iq3_s iq3_xs iq3_xxs q2_k q2_k_s iq2_m iq2_s iq2_xs iq2_xxs iq1_m iq1_s tq2_0 tq1_0
q2_0 q1_0""".split()
# Between them, these reach every rule that goes by the architecture.
SOME_MIXES = ["q4_k_m", "q3_k_l", "iq2_m", "mxfp4_moe"]
# llama.cpp has no stand-in for Q1_0, and refuses such rows.
RAGGED_MIXES = [mix for mix in EVERY_MIX if mix != "q1_0"]
# One with plain rules, and one with rules of its own.
THOROUGH = ["llama", "falcon"]

DENSE = Outline(layers=LAYERS, every_tensor=True)
SPARSE = replace(DENSE, experts=4)


@dataclass(frozen=True)
class Trial:
    outline: Outline
    mixes: Sequence[str]
    flags: Flags = Flags()
    weighted: bool = False


def trials(architecture: str) -> Iterator[Trial]:
    if architecture == "clip":
        # A projector has no keys for its heads, and llama.cpp aborts in the mixes that ask for them.
        yield Trial(DENSE, ["q8_0", "q5_0", "mxfp4_moe"])
        return
    yield Trial(DENSE, SOME_MIXES)
    yield Trial(SPARSE, SOME_MIXES)
    # The depths at which some loaders take a model for a 70B.
    for layers in (68, 80):
        yield Trial(Outline(layers=layers), ["q4_k_m"])
    if architecture not in THOROUGH:
        return
    plain = Outline(layers=LAYERS)
    for outline in (plain, replace(plain, experts=8), replace(plain, experts=20, value_heads=8, tied=True)):
        yield Trial(outline, EVERY_MIX)
        yield Trial(outline, EVERY_MIX, weighted=True)
    for value_heads in (2, 4, 8):
        yield Trial(Outline(layers=80, value_heads=value_heads), EVERY_MIX)
    for row in (96, 40):
        yield Trial(replace(plain, row=row), RAGGED_MIXES)
    overrides = {"attn_q[.]": "q5_1", "per_layer_token": "q4_0"}
    for flags in (
        Flags(pure=True),
        Flags(pure=True, tensor_types=overrides),
        Flags(token_embedding_type="q5_0", tensor_types=overrides),
        Flags(output_tensor_type="q4_1"),
        Flags(leave_output_tensor=True),
    ):
        for outline in (SPARSE, replace(DENSE, tied=True)):
            yield Trial(outline, ["q4_k_m", "q8_0", "mxfp4_moe"], flags)


def differences(togguf: Path, gguf: Path, mixes: Sequence[str], flags: Flags) -> Iterator[str]:
    answers = zip(mixes, ask_togguf(togguf, gguf, mixes, flags), ask_llama_cpp(gguf, mixes, flags), strict=True)
    for mix, ours, theirs in answers:
        for name in sorted(ours.keys() | theirs.keys()):
            if ours.get(name) != theirs.get(name):
                yield f"{' '.join([mix, *flags.words()])}: {name} is {ours.get(name)}, not {theirs.get(name)}"


def check_architecture(togguf: Path, architecture: str, folder: Path) -> list[str]:
    gguf = folder / "model.gguf"
    problems: list[str] = []
    refusals: dict[Outline, Refused] = {}
    for trial in trials(architecture):
        try:
            write_model(gguf, architecture, trial.outline)
        except Refused as refusal:
            refusals[trial.outline] = refusal
            continue
        flags = trial.flags
        if trial.weighted:
            flags = replace(flags, imatrix=folder / "imatrix.dat")
            write_imatrix(folder / "imatrix.dat", trial.outline.tensors())
        problems += differences(togguf, gguf, trial.mixes, flags)
    # Some loaders insist on experts, or on a depth.
    if refusals and (architecture in THOROUGH or {DENSE, SPARSE} <= refusals.keys()):
        raise next(iter(refusals.values()))
    return problems


def check(togguf: Path, subject: str, folder: Path) -> list[str]:
    try:
        if not subject.endswith(".gguf"):
            return check_architecture(togguf, subject, folder)
        link = folder / "link.gguf"
        link.unlink(missing_ok=True)
        link.symlink_to(Path(subject).resolve())
        return list(differences(togguf, link, SOME_MIXES, Flags()))
    except Refused as refusal:
        return [f"refused: {refusal}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-mixes", description=__doc__)
    parser.add_argument("togguf", type=Path)
    parser.add_argument(
        "subjects", nargs="*", help="architectures or unquantized GGUF files (default: every architecture)"
    )
    arguments = parser.parse_args()
    subjects = arguments.subjects or ARCHITECTURES
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for subject in subjects:
            problems = list(dict.fromkeys(check(arguments.togguf.resolve(), subject, Path(folder))))
            print(f"{'FAIL' if problems else 'ok':4}  {subject}", *problems[:12], sep="\n      ", flush=True)
            failed += bool(problems)
    print(f"{len(subjects) - failed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main())
