"""Asks togguf and llama.cpp, by dry runs, which type each tensor of a GGUF gets."""

import ctypes
import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import llama_cpp as llama

# By tensor name, in upper case.
Types = dict[str, str]

TENSOR_LINE = re.compile(r"^\[ *\d+/ *\d+\] (\S+) .*?type = +(\w+), size = .*?(?:\((\w+)\))?$", re.MULTILINE)
FIRST_LINE = "the next mix\n"


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Flags:
    pure: bool = False
    leave_output_tensor: bool = False
    output_tensor_type: str | None = None
    token_embedding_type: str | None = None
    tensor_types: Mapping[str, str] = field(default_factory=dict)
    imatrix: Path | None = None

    def words(self) -> list[str]:
        words = [f"--tensor-type={pattern}={kind}" for pattern, kind in self.tensor_types.items()]
        for name, value in vars(self).items():
            if value and name != "tensor_types":
                words.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
        return words


def ask_togguf(togguf: Path, gguf: Path, mixes: Sequence[str], flags: Flags) -> list[Types]:
    command = [str(togguf), "convert", str(gguf), "--dry-run", "--json", "-o", "{type}.gguf", "--type", ",".join(mixes)]
    result = subprocess.run(command + flags.words(), capture_output=True, text=True, cwd=gguf.parent)
    if result.returncode != 0:
        raise Refused(result.stderr.strip())
    outputs = json.loads(result.stdout)["outputs"]
    return [{tensor["name"]: tensor["type"] for tensor in output["tensors"]} for output in outputs]


def ggml_type(name: str) -> int:
    return getattr(llama, "GGML_TYPE_" + name.upper())


def dry_run(gguf: Path, mix: str, flags: Flags) -> int:
    options = llama.llama_model_quantize_default_params()
    options.dry_run = True
    options.nthread = 1
    options.ftype = getattr(llama, "LLAMA_FTYPE_ALL_F32" if mix == "f32" else "LLAMA_FTYPE_MOSTLY_" + mix.upper())
    options.pure = flags.pure
    options.quantize_output_tensor = not flags.leave_output_tensor
    if flags.output_tensor_type:
        options.output_tensor_type = ggml_type(flags.output_tensor_type)
    if flags.token_embedding_type:
        options.token_embedding_type = ggml_type(flags.token_embedding_type)
    # Both lists end with an item of zeros.
    overrides = [(pattern.encode(), ggml_type(kind)) for pattern, kind in flags.tensor_types.items()]
    options.tt_overrides = (llama.llama_model_tensor_override * (len(overrides) + 1))(*overrides)
    if flags.imatrix:
        # A dry run asks only whether there is one.
        options.imatrix = (llama.llama_model_imatrix_data * 1)()
    return llama.llama_model_quantize(bytes(gguf), os.devnull.encode(), ctypes.byref(options))


def ask_llama_cpp(gguf: Path, mixes: Sequence[str], flags: Flags) -> list[Types]:
    """In a process of its own, because the loader aborts on some keys."""
    log = gguf.with_suffix(".log")
    child = os.fork()
    if child == 0:
        status = 1
        try:
            with log.open("w") as file:
                os.dup2(file.fileno(), 2)
            llama.llama_log_set(ctypes.cast(0, llama.llama_log_callback), None)
            # Its handler of aborts would start a debugger.
            os.environ["GGML_NO_BACKTRACE"] = "1"
            for mix in mixes:
                os.write(2, FIRST_LINE.encode())
                status = dry_run(gguf, mix, flags)
                if status != 0:
                    break
        finally:
            os._exit(status)
    status = os.waitpid(child, 0)[1]
    text = log.read_text(errors="replace")
    if status != 0:
        raise Refused(text.strip().splitlines()[-1])
    runs = text.split(FIRST_LINE)[1:]
    return [{name: (new or old).upper() for name, old, new in TENSOR_LINE.findall(run)} for run in runs]
