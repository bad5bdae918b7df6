"""Fills a result's dataclass from a command's JSON."""

import dataclasses
import types
from typing import Any, TypeVar, get_args, get_origin

from ._words import explained, keywords_of
from .results import Check

Result = TypeVar("Result")


def _value(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    origin, parts = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        return _value(parts[0], value)
    if origin is list:
        return [_value(parts[0], item) for item in value]
    if origin is dict:
        return {name: _value(parts[1], item) for name, item in value.items()}
    return read(kind, value) if isinstance(kind, type) and dataclasses.is_dataclass(kind) else value


def read(kind: type[Result], report: dict[str, Any]) -> Result:
    members = dict(report)
    if "notice_codes" in members:
        codes, texts = members["notice_codes"], members["notices" if "notices" in members else "warnings"]
        members["notices"] = [
            {"code": code, "text": explained(code, text)} for code, text in zip(codes, texts, strict=True)
        ]
    if kind is Check:
        members["detail"] = explained(members["code"], members["detail"])
    members["json"] = report
    return kind(**{name: _value(hint, members[name]) for name, hint in keywords_of(kind).items() if name in members})
