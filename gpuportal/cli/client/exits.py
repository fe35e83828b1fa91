"""How a command ends. docs/command-line.md lists the codes, and scripts rely on them."""

import enum


class Exit(enum.IntEnum):
    OK = 0
    LOCAL = 1
    USAGE = 2
    NOT_ALLOWED = 3
    NOT_FOUND = 4
    REFUSED = 5
    UNAVAILABLE = 6
    CORRUPT = 7
    FAILED = 10
    CANCELLED = 11
    HELD = 12
    PAUSED = 13
    TIMEOUT = 14
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class Failure(Exception):
    """The message says what happened and what to do. `errors` is by field, as in the API's refusals."""

    def __init__(self, code: Exit, message: str, errors: dict[str, list[str]] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.errors = errors or {}


class Outage(Failure):
    """The portal gave no whole answer, and may yet. What was asked of it may have been done."""

    def __init__(self, message: str) -> None:
        super().__init__(Exit.UNAVAILABLE, message)


class Busy(Outage):
    """The portal did nothing, and wants to be asked again after `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds
