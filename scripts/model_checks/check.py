"""One case, from its config to its verdict."""

import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from . import formats, merging, reference, sound
from .case import Audio, Case, Failed, Model, Output, Part, Vision
from .runtime import Runtime
from .saved import Saved
from .vocabularies import TEXT

# Of logits from FP8 and BF16 matrices against F32 ones. An ignored scale makes a matrix a thousand times too large.
SCALE_TOLERANCE = 0.08


class Differs(Failed):
    """Both sides ran, and they disagree."""


def worst_error(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        raise Differs(f"has the shape {found.shape} against transformers' {expected.shape}")
    return float(np.max(np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)))


def require_finite(rows: np.ndarray, what: str) -> None:
    if not np.isfinite(rows).all() or not rows.any():
        raise Failed(f"{what}: not finite, or all zero")


@dataclass
class Trial:
    """A case's files in one folder, and transformers' side of it."""

    case: Case
    togguf: Path
    folder: Path
    model: Model = None
    tokenizer: Any = None

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def gguf(self) -> Path:
        return self.folder / "model.gguf"

    @property
    def projector(self) -> Path:
        return self.folder / "mmproj.gguf"

    def save(self) -> None:
        case = self.case
        torch.manual_seed(case.seed)
        self.checkpoint.mkdir()
        self.tokenizer = case.vocabulary.save(self.checkpoint)
        if case.model:
            self.model = reference.build_model(case, case.model)
            self.model.save_pretrained(self.checkpoint)
        if case.vision and case.vision.processor:
            reference.image_processor(case.vision).save_pretrained(self.checkpoint)
        if case.audio:
            sound.save_extractor(case.audio, self.checkpoint)
        if case.edit:
            saved = Saved(self.checkpoint)
            case.edit(saved)
            saved.write()
        if case.adapter is not None:
            self.model = reference.add_adapter(self.model, case.adapter, self.folder / "adapter")
        if case.merges and (self.folder / "twin").exists():
            self.model = formats.load_twin(self.model, self.folder / "twin")
            self.case = replace(case, forward=None)
        for index, merge in enumerate(case.merges):
            self.model = merging.train_and_merge(self.model, self.tokenizer, merge, self.folder / f"merge{index}")

    def add_target(self, case: Case) -> None:
        target = Trial(case, self.togguf, self.folder / "target")
        target.folder.mkdir()
        target.save()
        target.convert()
        self.model.target = target.model

    def run_togguf(self, source: Path, output: Path, *arguments: str | Path) -> None:
        precision = () if "--type" in arguments else ("--type", "f32")
        command = [self.togguf, "convert", source, "-o", output, "--threads", "1", *precision, *arguments]
        done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
        print(done.stdout, done.stderr, flush=True)
        if done.returncode != 0:
            raise Failed(f"togguf exited with {done.returncode}: {done.stderr.strip()[-400:]}")

    def convert(self) -> None:
        case = self.case
        has_tower = case.vision or case.audio
        tower: list[str | Path] = ["--mmproj", self.projector, "--mmproj-type", "f32"] if has_tower else []
        merges = [f"--lora={self.folder}/merge{index}:{merge.scale}" for index, merge in enumerate(case.merges)]
        self.run_togguf(self.checkpoint, self.gguf, *tower, *merges, *case.arguments)
        if case.adapter is not None:
            self.run_togguf(self.folder / "adapter", self.folder / "adapter.gguf", "--base", self.checkpoint)

    def check_aliases(self) -> None:
        for alias in self.case.aliases:
            # Under the same name, since the folder's name is written into the file.
            saved = Saved(shutil.copytree(self.checkpoint, self.folder / alias / self.checkpoint.name))
            saved.write_json("config.json", saved.config | {"architectures": [alias]})
            output = self.folder / alias / self.gguf.name
            self.run_togguf(saved.folder, output, *self.case.arguments)
            if output.read_bytes() != self.gguf.read_bytes():
                raise Failed(f"converts to other bytes under the name {alias}")

    def compare_tokens(self, runtime: Runtime) -> str:
        for text in self.case.vocabulary.texts():
            found, expected = runtime.tokenize(text), self.tokenizer(text)["input_ids"]
            if found != expected:
                at = next((i for i, (a, b) in enumerate(zip(found, expected, strict=False)) if a != b), len(found) - 1)
                ours, theirs = (self.tokenizer.convert_ids_to_tokens(ids[at : at + 4]) for ids in (found, expected))
                raise Differs(f"{ours} against transformers' {theirs}, at token {at} of {text[:30]!r}")
        return "equal"

    def check_chat(self, runtime: Runtime) -> None:
        vocabulary = self.case.vocabulary
        if vocabulary.chat_template is None:
            return
        if runtime.chat_template() != vocabulary.chat_template:
            raise Failed(f"the chat template is {runtime.chat_template()!r}")
        if vocabulary.eos and not runtime.ends_generation(vocabulary.id(vocabulary.eos)):
            raise Failed(f"generation would not stop at {vocabulary.eos}")

    def compare_rows(self, name: str, found: np.ndarray, expected: np.ndarray, tolerance: float) -> str:
        require_finite(expected, "transformers' rows")
        np.savez(self.folder / f"{name}.npz", llama_cpp=found, transformers=expected)
        error = worst_error(found, expected)
        if not error <= tolerance:
            raise Differs(f"{error:.1e} off transformers', past the tolerance of {tolerance:.0e}")
        return f"{error:.0e}"

    def judge(self, part: Part, label: str, compare: Callable[[], str]) -> str:
        """Runs a comparison, which must differ if the case knows that it does, and only then."""
        known = [known for known in self.case.known if known.part == part]
        reasons = "; ".join(each.reason for each in known)
        try:
            result = compare()
        except Differs as difference:
            if not known:
                raise Differs(f"{label} {difference}") from None
        else:
            if known:
                raise Failed(f"{label} {result}, so this difference has gone: {reasons}")
            return f"{label} {result}"
        emulations = [each.emulate for each in known if each.emulate]
        if not emulations:
            return f"{label} known to differ ({reasons})"
        for emulate in emulations:
            emulate(self.model)
        try:
            return f"{label} {compare()} but for a known difference ({reasons})"
        except Differs as difference:
            raise Differs(f"{label} {difference}, even with the known difference") from None

    def input_ids(self) -> list[int]:
        ids = self.tokenizer(TEXT * (1 + self.case.token_count // 500))["input_ids"]
        return [*ids[: self.case.token_count - 1], ids[-1]]

    def check_output(self, runtime: Runtime) -> str:
        case, ids = self.case, self.input_ids()
        adapter = None if case.adapter is None else self.folder / "adapter.gguf"
        found = case.run(self.gguf, ids) if case.run else runtime.evaluate(ids, case.output, adapter)
        label = case.output.value
        require_finite(found, label)
        if not case.compared:
            return f"{label} ran, not compared"
        return self.judge(
            Part.OUTPUT,
            label,
            lambda: self.compare_rows("output", found, reference.expected_rows(case, self.model, ids), case.tolerance),
        )

    def check_image(self, runtime: Runtime, vision: Vision) -> str:
        found = runtime.embed_image(self.projector, reference.random_image(vision), vision.runtime_options)
        require_finite(found, "image")
        found = found[vision.rows]
        if not vision.compared:
            return "image ran, not compared"
        return self.judge(
            Part.IMAGE,
            "image",
            lambda: self.compare_rows(
                "image", found, reference.expected_image_rows(vision, self.model), vision.tolerance
            ),
        )

    def check_audio(self, runtime: Runtime, audio: Audio) -> str:
        found = runtime.embed_audio(self.projector, sound.clip(audio))
        require_finite(found, "audio")
        return self.judge(
            Part.AUDIO,
            "audio",
            lambda: self.compare_rows("audio", found, sound.expected_rows(audio, self.model), audio.tolerance),
        )

    def check_scales(self) -> None:
        """NVFP4 and FP8 are kept only with a tensor of scales, which a graph may load and then ignore."""
        case = self.case
        saved = Saved(shutil.copytree(self.checkpoint, self.folder / "fp8"))
        is_quantized = any(tensor.element_size() == 1 for tensor in saved.tensors.values())
        if case.output != Output.LOGITS or case.run or case.adapter is not None or case.arguments or is_quantized:
            return
        if saved.config.get("model_type") == "gpt2":
            # A library that quantizes its [in, out] modules makes linear layers of them.
            saved.tensors |= {name: t.t().contiguous() for name, t in saved.tensors.items() if ".c_" in name}
        linear_layers = (
            r"^(?!.*(embed|conv|_res_|_clip|rel_logits)).*(layers\.|\bh\.|transformer\.blocks\.|lm_head|^output)"
        )
        if not formats.pack_all(saved, linear_layers, formats.tensor_fp8):
            return
        saved.write()
        gguf = self.folder / "fp8.gguf"

        def rows(*arguments: str) -> np.ndarray:
            self.run_togguf(saved.folder, gguf, *arguments)
            return Runtime(gguf).evaluate(self.input_ids())

        decoded = rows()

        def agrees(*arguments: str) -> bool:
            # The median, since rounding sends some tokens to other experts.
            errors = np.linalg.norm(rows(*arguments) - decoded, axis=-1) / np.linalg.norm(decoded, axis=-1)
            return bool(np.median(errors) <= SCALE_TOLERANCE)

        if agrees("--type", "f8_e4m3"):
            return
        roles = sorted({role.decode() for role in re.findall(rb"([a-z_]+)\.scale", gguf.read_bytes())})
        ignored = [role for role in roles if not agrees("--tensor-type", rf"(^|\.){role}\.weight=f8_e4m3")]
        # If each agrees alone, their rounding only added up.
        if ignored:
            raise Failed(f"kept FP8 differs from decoded FP8; the architecture's ignores_scales should have {ignored}")

    def compare(self) -> str:
        runtime = Runtime(self.gguf)
        checks = [
            lambda: self.judge(Part.TOKENS, "token ids", lambda: self.compare_tokens(runtime)),
            lambda: self.check_output(runtime),
        ]
        if vision := self.case.vision:
            checks.append(lambda: self.check_image(runtime, vision))
        if audio := self.case.audio:
            checks.append(lambda: self.check_audio(runtime, audio))
        # Every part is run, so that one failure does not hide the next.
        results, failure = [], None
        for check in checks:
            try:
                results.append(check())
            except Differs as difference:
                results.append(str(difference))
                failure = difference
        if failure:
            raise Differs("; ".join(results))
        self.check_chat(runtime)
        return ", ".join(results)


def check_case(case: Case, togguf: Path, folder: Path) -> str:
    trial = Trial(case, togguf, folder)
    trial.save()
    trial.convert()
    if case.target:
        trial.add_target(case.target)
    result = trial.compare()
    if not case.merges:
        trial.check_aliases()
        trial.check_scales()
    return result
