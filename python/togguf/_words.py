"""Turns keyword arguments into a command's words, and a message's flags back into keywords."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, get_type_hints

from . import _core, options

# Where the keyword is not the flag's own name.
_FLAGS = {("create", "source"): "--from", ("create", "modelfile"): "--file"}
_JOINED_BY_COMMAS = {"type", "fit", "prune_layers"}

keywords_of: Callable[[type], dict[str, Any]] = functools.cache(get_type_hints)


def flag_of(command: str, keyword: str) -> str:
    return _FLAGS.get((command, keyword), "--" + keyword.replace("_", "-"))


def word_of(keyword: str, value: object) -> bytes:
    if isinstance(value, bool) or not isinstance(value, str | bytes | os.PathLike | Real):
        raise TypeError(f"{keyword} takes no {type(value).__name__}")
    word = os.fsencode(str(value) if isinstance(value, Real) else value)
    if b"\0" in word:
        raise ValueError(f"{keyword} holds a null character")
    # pathlib makes hf:/org/name of hf://org/name.
    return re.sub(rb"^(hf|s3):/(?!/)", rb"\1://", word) if isinstance(value, os.PathLike) else word


def items_of(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _values(keyword: str, value: Any) -> Iterator[bytes]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            text = str(item).lower() if isinstance(item, bool) else item
            yield word_of(keyword, name) + (b":" if keyword == "lora" else b"=") + word_of(keyword, text)
        return
    words = [word_of(keyword, item) for item in items_of(value)]
    yield from [b",".join(words)] if words and keyword in _JOINED_BY_COMMAS else words


def option_words(command: str, kind: type, given: Mapping[str, Any], named: Mapping[str, Any]) -> list[bytes]:
    """`given` are keywords of the TypedDict `kind`, and `named` the function's own parameters. None means not given."""
    keywords = keywords_of(kind)
    if unknown := given.keys() - keywords.keys():
        raise TypeError(f"{command}() got an unexpected keyword argument {min(unknown)!r}")
    words = []
    for keyword, value in {**named, **given}.items():
        flag = flag_of(command, keyword).encode()
        if value is None or keyword in keywords_of(options.Callbacks):
            continue
        if keywords.get(keyword) is not bool:
            words += [word for each in _values(keyword, value) for word in (flag, each)]
        elif not isinstance(value, bool):
            raise TypeError(f"{keyword} takes True or False")
        elif value:
            words.append(flag)
    return words


def explained(code: str, text: str) -> str:
    """The text with its code's hint, and with keywords for the flags in what the command's parser or the hint says."""

    def reworded(words: str) -> str:
        keywords = {flag: keyword for (_, keyword), flag in _FLAGS.items()} | {"-o OUT": "output"}

        def keyword(found: re.Match[str]) -> str:
            is_command = found[0].startswith("`")
            return found[0] if is_command else f"`{keywords.get(found[0], found[0][2:].replace('-', '_'))}`"

        return re.sub(r"`[^`]*`|(?<![^ ])(--[a-z][a-z-]*|-o OUT)", keyword, words)

    return (reworded(text) if code == "bad-usage" else text) + reworded(_core.with_hint(code, ""))
