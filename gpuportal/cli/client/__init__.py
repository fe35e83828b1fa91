"""The commands that talk to a running portal. They use only the standard library, and so start quickly."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from gpuportal.cli.client import options, screen
from gpuportal.cli.client.exits import Exit, Failure

_MODULES = {"logout": "login", "cancel": "control", "pause": "control", "resume": "control"}


def main(command: str, words: Sequence[str]) -> int:
    """Each command is the function of its name, which takes a parser and the words, and returns the exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # As an exit, so that a partial download is removed.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, frame: sys.exit(128 + caught))
    try:
        return _run(command, words)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except OSError as error:
        # Or Python would try again to flush it, on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return Exit.PIPE_CLOSED
        screen.tell(f"gpuportal {command}: {error.filename or 'Cannot write'}: {error.strerror or error}.")
        return Exit.LOCAL


def _run(command: str, words: Sequence[str]) -> int:
    parser = options.Parser(command)
    run = getattr(importlib.import_module(f"{__name__}.{_MODULES.get(command, command)}"), command)
    try:
        code: int = run(parser, words)
    except Failure as failure:
        screen.tell(f"gpuportal {command}: {failure}")
        if parser.wants_json:
            screen.json_line({"detail": str(failure), "errors": failure.errors})
        code = failure.code
    return code
