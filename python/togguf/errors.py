"""What togguf raises and warns. A `code` stays the same in later releases; a message may not."""


class Error(Exception):
    """Any failure of togguf's. The message names the file, tensor or key, and the cause."""

    code: str = ""


class UsageError(Error, ValueError):
    """Options that make no sense, whatever the files hold."""


class InputError(Error):
    """A file that is damaged, or that togguf cannot convert."""


class SystemFailure(Error, OSError):
    """The machine or the network refused something."""


class ToggufWarning(UserWarning):
    """A notice, for a caller that gave no `on_notice`."""

    code: str = ""
