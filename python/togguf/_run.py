"""Waits for a command's thread, and runs the caller's callbacks on the caller's own."""

import json
import select
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _core
from ._words import explained, option_words, word_of
from .errors import Error, InputError, SystemFailure, ToggufWarning, UsageError
from .results import Notice

_ERRORS: dict[str, type[Error]] = {"usage": UsageError, "input": InputError, "system": SystemFailure}
# A signal ends the wait at once, but _thread.interrupt_main() does not.
_LONGEST_WAIT_MS = 100
# Up to the caller of the package's function.
_CALLER = 5


class _Listener:
    def __init__(self, callbacks: Mapping[str, Any]) -> None:
        self._callbacks = callbacks
        self._unreached_total: int | None = None

    def hear(self, event: _core.Event) -> None:
        if event.kind == "progress":
            self._unreached_total = event.total if event.done < event.total else None
            self._call("progress", event.done, event.total)
        elif event.kind == "step":
            self.complete_step()
            self._call("on_step", event.text)
        elif self._callbacks.get("on_notice") is not None:
            self._call("on_notice", Notice(event.code, explained(event.code, event.text)))
        else:
            warning = ToggufWarning(explained(event.code, event.text))
            warning.code = event.code
            warnings.warn(warning, stacklevel=_CALLER)

    def complete_step(self) -> None:
        """The library reports by the clock, so it seldom reports the end, and a progress bar would stay short of it."""
        if total := self._unreached_total:
            self._unreached_total = None
            self._call("progress", total, total)

    def _call(self, name: str, *arguments: object) -> None:
        if (callback := self._callbacks.get(name)) is not None:
            callback(*arguments)


def _wait(task: _core.Task, handle: Callable[[_core.Event], None]) -> _core.Event:
    poller = select.poll()
    poller.register(task, select.POLLIN)
    while (ending := task.ending()) is None:
        poller.poll(_LONGEST_WAIT_MS)
        if event := task.take_event():
            handle(event)
            task.resume()
    return ending


def run(command: str, arguments: Iterable[object], kind: type, given: Mapping[str, Any], /, **named: Any) -> Any:
    """Gives the command's JSON. `arguments` are its positional ones."""
    # An option that takes a list would swallow a "--" that came right after it.
    words = [*option_words(command, kind, given, named), b"--json", b"--"]
    words += [word_of(command, each) for each in arguments]
    listener = _Listener(given)
    task = _core.Task(command, words)
    try:
        ending = _wait(task, listener.hear)
    except BaseException:
        # The work saves its journal and lets go of its lock, so the same call goes on from here.
        task.stop()
        _wait(task, lambda event: None)
        raise
    if ending.kind == "result":
        listener.complete_step()
        return json.loads(ending.text)
    error = _ERRORS.get(ending.kind, Error)(explained(ending.code, ending.text))
    error.code = ending.code
    raise error
