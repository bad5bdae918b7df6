import contextlib
import dataclasses
import os
import pickle
import unittest
import warnings

import togguf
from support import WithCheckpoint, command


class Functions(WithCheckpoint):
    def assert_all_typed(self, report):
        fields = {field.name for field in dataclasses.fields(report)}
        self.assertEqual(report.json.keys() - fields - {"notice_codes", "warnings"}, set())

    def test_convert_writes_what_the_command_writes(self):
        report = togguf.convert(self.model, self.output, type="q4_k_m", set={"general.name": "-x y"}, memory="256M")
        command("convert", self.model, "-o", self.folder / "b.gguf", "--type", "q4_k_m", "--set", "general.name=-x y")
        self.assertEqual(self.output.read_bytes(), (self.folder / "b.gguf").read_bytes())
        (file,) = report.outputs
        self.assertEqual((file.path, file.type, file.bytes), (str(self.output), "Q4_K_M", self.output.stat().st_size))
        self.assert_all_typed(report)
        self.assertEqual(pickle.loads(pickle.dumps(report)), report)

    def test_a_dry_run_lists_each_types_tensors_and_writes_nothing(self):
        report = togguf.convert(self.model, self.folder / "{type}.gguf", ["q8_0", "f16"], dry_run=True)
        types = [{t.name: t.type for t in file.tensors}["blk.0.attn_q.weight"] for file in report.outputs]
        self.assertEqual((types, os.listdir(self.folder)), (["Q8_0", "F16"], []))
        self.assert_all_typed(report)

    def test_a_name_may_start_with_a_dash_and_need_not_be_utf8(self):
        name = os.fsdecode(b"-\xff.gguf")
        with contextlib.chdir(self.folder):
            togguf.convert(self.model, name)
            self.assertEqual(togguf.inspect(name).format, "gguf")

    def test_inspect_describes_a_gguf(self):
        togguf.convert(self.model, self.output, "q8_0")
        report = togguf.inspect(self.output)
        self.assertEqual((report.file_type, report.metadata["general.architecture"]), ("Q8_0", report.architecture))
        self.assertEqual(sum(role.parameters for role in report.roles.values()), report.parameters)
        self.assertEqual(report.tokenizer.tokens, {t.name: t.shape for t in report.tensors}["token_embd.weight"][0])
        self.assert_all_typed(report)

    def test_verify_is_false_for_a_damaged_file(self):
        togguf.convert(self.model, self.output, "q8_0")
        report = togguf.verify(self.output, source=self.model, no_runtime=True)
        self.assertTrue(report)
        self.assertEqual({tensor.status for tensor in report.files[0].tensors}, {"passed"})
        self.assert_all_typed(report)
        os.truncate(self.output, self.output.stat().st_size - 100)
        report = togguf.verify([self.output], no_runtime=True)
        self.assertFalse(report)
        self.assertEqual(report.files[0].layers["format"].status, "failed")

    def test_create_writes_into_a_store(self):
        report = togguf.create("tiny", self.model, "q8_0", store=self.folder, ollama_version="0.32")
        togguf.convert(self.model, self.output, "q8_0")
        self.assertEqual((report.name, report.ollama_version), ("tiny:latest", "0.32.0"))
        with open(report.layers[0].path, "rb") as blob:
            self.assertEqual(blob.read(), self.output.read_bytes())
        self.assert_all_typed(report)

    def test_calibrate_plans_without_a_runtime(self):
        report = togguf.calibrate(self.model, dry_run=True, diagonal_only=True)
        self.assertEqual(({tensor.moments for tensor in report.tensors}, report.runtime), ({"none"}, None))
        self.assert_all_typed(report)

    @unittest.skipUnless("TOGGUF_RUNTIME" in os.environ, "TOGGUF_RUNTIME names no llama.cpp")
    def test_statistics_from_calibrate_serve_convert_and_score_ranks_the_files(self):
        (self.folder / "text.txt").write_text(" ".join(str(number**3) for number in range(200)))
        text = {"text": [self.folder / "text.txt"], "chunks": 2, "chunk_tokens": 64, "gpu_layers": 0, "threads": 1}
        statistics = togguf.calibrate(self.model, self.folder / "statistics.gguf", **text)
        self.assertEqual(statistics.tokens, 128)
        self.assert_all_typed(statistics)
        ladder = togguf.convert(self.model, self.folder / "{type}.gguf", ["q8_0", "q2_k"], imatrix=statistics.output)
        report = togguf.score(self.model, [file.path for file in ladder.outputs], **text)
        fine, coarse = (file.divergence.mean for file in report.files)
        self.assertLess(fine, coarse)
        self.assert_all_typed(report)

    def test_each_kind_of_failure_has_its_class_and_its_code(self):
        (self.folder / "bad\x1b.gguf").write_bytes(b"GGUF")
        cases = [
            (togguf.UsageError, "unknown-type", "`type` takes one of these", self.model, {"type": "q9"}),
            (togguf.UsageError, "bad-usage", "`threads`: '0'", self.model, {"threads": 0}),
            (togguf.InputError, "bad-input", r"bad\\x1b.gguf", self.folder / "bad\x1b.gguf", {}),
            (togguf.SystemFailure, None, "absent", self.model, {"chat_template": self.folder / "absent"}),
        ]
        for kind, code, words, source, more in cases:
            with self.assertRaisesRegex(kind, words) as caught:
                togguf.convert(source, self.output, **more)
            copy = pickle.loads(pickle.dumps(caught.exception))
            self.assertEqual((type(copy), copy.code), (kind, code or caught.exception.code))

    def test_a_notice_is_a_warning_at_the_call_unless_it_has_a_callback(self):
        (self.folder / "empty").touch()
        options = {"dry_run": True, "tensor_type_file": self.folder / "empty"}
        seen = []
        with warnings.catch_warnings(record=True, action="always") as warned:
            report = togguf.convert(self.model, **options)
            togguf.convert(self.model, on_notice=seen.append, **options)
        self.assertIn("empty-recipe", [notice.code for notice in seen])
        self.assertEqual(seen, report.notices)
        self.assertEqual([(w.message.code, w.filename) for w in warned], [(notice.code, __file__) for notice in seen])
