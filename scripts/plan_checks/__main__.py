"""Plans the conversion of published configs at full size, from checkpoints whose weights are holes.

The tensors' names and shapes are transformers', so a config whose class it lacks is skipped.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .hollow import write_shards, write_tokenizer
from .packing import packed_tensors
from .tensors import own_class_name, saved_tensors

MOST_SECONDS = 3
DEFAULT_MEMORY = 512 << 20


def write_checkpoint(published: Path, folder: Path) -> None:
    config = json.loads((published / "config.json").read_text())
    modelopt_file = published / "hf_quant_config.json"
    modelopt = json.loads(modelopt_file.read_text())["quantization"] if modelopt_file.exists() else {}
    tensors = packed_tensors(saved_tensors(config), config, modelopt)
    folder.mkdir(parents=True, exist_ok=True)
    write_shards(folder, tensors)
    write_tokenizer(folder, config.get("text_config", config)["vocab_size"])
    # The config comes last, and marks the folder as whole.
    for file in sorted(published.glob("*config.json"), reverse=True):
        shutil.copyfile(file, folder / file.name)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def plan(togguf: Path, folder: Path, file_type: str) -> tuple[bool, str]:
    start, cpu_start = time.monotonic(), children_cpu_seconds()
    command = [str(togguf), "convert", str(folder), "--type", file_type, "--dry-run", "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    seconds, cpu_seconds = time.monotonic() - start, children_cpu_seconds() - cpu_start
    if result.returncode != 0:
        return False, f"{file_type}: {result.stderr.strip()}"
    report = json.loads(result.stdout)
    memory = max(report["peak_memory"], report["planned_memory"])
    # On a busy machine only the processor's time means anything.
    passed = min(seconds, cpu_seconds) <= MOST_SECONDS and memory <= DEFAULT_MEMORY
    size = report["outputs"][0]["bytes"] / 1e9
    return passed, f"{file_type} {size:.0f} GB in {seconds:.1f} s ({cpu_seconds:.1f} of CPU), {memory >> 20} MiB"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-plans", description=__doc__)
    parser.add_argument("togguf", type=Path)
    parser.add_argument("folder", type=Path, help="holds a folder with a config.json for each model")
    parser.add_argument("names", nargs="*", help="some of those folders (default: all)")
    parser.add_argument("--keep", type=Path, help="write the checkpoints here, and use those that are here already")
    arguments = parser.parse_args()
    togguf = arguments.togguf.resolve()
    listing = json.loads(subprocess.run([togguf, "families", "--json"], capture_output=True, check=True).stdout)
    known = {name for family in listing["families"] for name in family["architectures"]}

    results = []
    for name in arguments.names or sorted(path.parent.name for path in arguments.folder.glob("*/config.json")):
        published = arguments.folder / name
        class_name = json.loads((published / "config.json").read_text())["architectures"][0]
        if class_name not in known or not own_class_name(class_name):
            print(f"skip  {name}: {'transformers' if class_name in known else 'togguf'} has no {class_name}")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = (arguments.keep or Path(scratch)) / name
            if not (folder / "config.json").exists():
                write_checkpoint(published, folder)
            verdicts = [plan(togguf, folder, file_type) for file_type in ("auto", "q4_k_m")]
        results.append(all(passed for passed, _ in verdicts))
        print(f"{'ok' if results[-1] else 'FAIL':4}  {name}: {'; '.join(line for _, line in verdicts)}", flush=True)
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


sys.exit(main())
