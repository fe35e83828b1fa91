"""Watch PyTorch's backward passes: for the timing, and to say so if it trains outside all that the runner follows."""

from __future__ import annotations

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..process import Process

STEPS = 20  # a script may try a few before its loop
AFTERWARDS_SECONDS = 30.0  # after it, it may take gradients for a saliency map or an attack
REASON = "PyTorch is training outside any epoch loop that the runner could find in the script."


def watch_backward(autograd: Any, process: Callable[[], Process]) -> None:
    from ..timing import passes
    from ..wrapping import wrap

    steps, first = 0, 0.0

    def count(original: Any, args: Any, kwargs: Any) -> Any:
        nonlocal steps, first
        passes.learn()
        steps = 0 if process().is_following else steps + 1
        first = first if steps > 1 else time.monotonic()
        patience = AFTERWARDS_SECONDS if process().reporter.has_verdict else 0
        if steps >= STEPS and time.monotonic() - first >= patience and not process().reporter.is_unprotected:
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
