"""Say so when PyTorch trains outside all that the runner follows."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..process import Process

STEPS = 20  # a script may try a few before its loop
REASON = "PyTorch is training outside any epoch loop that the runner could find in the script."


def watch_backward(autograd: Any, process: Callable[[], Process]) -> None:
    from ..wrapping import wrap

    steps = 0

    def count(original: Any, args: Any, kwargs: Any) -> Any:
        nonlocal steps
        steps += 1
        is_followed = process().is_following
        if (is_followed or steps == STEPS) and getattr(autograd.backward, "__wrapped__", None) is original:
            autograd.backward = original
        if not is_followed and steps == STEPS and not process().reporter.has_verdict:
            _tell(process())
        return original(*args, **kwargs)

    wrap(autograd, "backward", count)


def _tell(process: Process) -> None:
    from ...protection import NONE, Protection, advice

    folder, frame, place = f"{process.plan.working_folder}/", sys._getframe(), ""
    while frame.f_back and not place:
        frame = frame.f_back
        file = frame.f_code.co_filename
        if file.startswith(folder) or not file.startswith(("/", "<")):
            place = f"{file.replace(folder, '')}:{frame.f_lineno}"
    process.reporter.protection(Protection(NONE, "", REASON, place, advice()))
