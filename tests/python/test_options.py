import inspect
import re
import typing
import unittest
from pathlib import Path

import togguf
from support import command
from togguf import _words

FUNCTIONS = [name for name in togguf.__all__ if inspect.isfunction(getattr(togguf, name))]


def flags_in_python(name):
    hints = typing.get_type_hints(getattr(togguf, name))
    (kind,) = typing.get_args(hints.pop("more"))
    keywords = {**hints, **typing.get_type_hints(kind)}
    for other in ("return", *typing.get_type_hints(togguf.options.Callbacks)):
        del keywords[other]
    return {_words.flag_of(name, keyword): hint is bool for keyword, hint in keywords.items()}


def options_in_help(name):
    """Each option's spellings, and whether it is a flag without a value. A positional argument has no spellings."""
    text = command(name, "--help").stdout.partition("Examples:")[0]
    found = re.findall(r"^  (-[\w,-]+)( \S)?", text, re.MULTILINE)
    return [(set(spellings.split(",")), not value) for spellings, value in found], len(
        re.findall(r"^  [A-Z]", text, re.M)
    )


class Options(unittest.TestCase):
    def test_every_option_of_a_command_is_a_keyword_and_no_other_is(self):
        self.assertGreaterEqual(set(FUNCTIONS), {"calibrate", "convert", "create", "inspect", "score", "verify"})
        for name in FUNCTIONS:
            with self.subTest(name):
                flags = flags_in_python(name)
                options, positionals = options_in_help(name)
                for first in list(flags)[:positionals]:
                    del flags[first]
                missing = []
                for spellings, is_flag in options:
                    if known := spellings & flags.keys():
                        self.assertEqual(flags.pop(known.pop()), is_flag, spellings)
                    elif not spellings & {"--help", "--json", "--progress"}:
                        missing.append(spellings)
                self.assertEqual((missing, flags), ([], {}))

    def test_values_become_the_commands_words(self):
        cases = [
            ({"pure": True, "checksums": False, "threads": None}, ["--pure"]),
            ({"prune_layers": range(2), "fit": 5}, ["--prune-layers", "0,1", "--fit", "5"]),
            ({"lora": {Path("a:b"): 0.5}}, ["--lora", "a:b:0.5"]),
            ({"lora": ["a", Path("b")], "unset": []}, ["--lora", "a", "--lora", "b"]),
            ({"set": {"a": True, "b": "--pure"}}, ["--set", "a=true", "--set", "b=--pure"]),
            ({"base": "hf://org/name@v1"}, ["--base", "hf://org/name@v1"]),
            ({"base": Path("s3://bucket/key")}, ["--base", "s3://bucket/key"]),
            ({"base": "s3:/folder"}, ["--base", "s3:/folder"]),
        ]
        for given, words in cases:
            found = _words.option_words("convert", togguf.options.ConvertOptions, given, {})
            self.assertEqual(found, [word.encode() for word in words])

    def test_a_wrong_keyword_or_type_is_refused(self):
        for wrong in ({"help": True}, {"pure": "no"}, {"threads": True}, {"base": object()}):
            with self.assertRaisesRegex(TypeError, next(iter(wrong))):
                togguf.convert("model", "out.gguf", **wrong)
        with self.assertRaisesRegex(ValueError, "null"):
            togguf.convert("model\0")
