"""What the package's tests share. They run against the installed package: see tests/system/python."""

import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

import togguf


def command(*words, check=True):
    return subprocess.run([sys.executable, "-m", "togguf", *words], capture_output=True, text=True, check=check)


class WithCheckpoint(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.model = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "model"
        command("synth", cls.model, "--shape", "tiny", "--layers", "2", "--experts", "2")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.output = self.folder / "out.gguf"
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("ignore", togguf.ToggufWarning)

    def in_new_process(self, code):
        """Runs code that sees `togguf`, `model` and `output`."""
        start = "import sys, togguf; model, output = sys.argv[1:]\n"
        words = [sys.executable, "-W", "ignore", "-c", start + code, self.model, self.output]
        return subprocess.run(words, capture_output=True, text=True, timeout=60)
