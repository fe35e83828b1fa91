"""Tell the user how well a fit call is protected."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...protection import EXACT, INEXACT, KERAS, NONE, Protection
from ..training import TOO_MANY_CALLS, Training
from .portable import KERAS_PACKAGES
from .standing import Standing

if TYPE_CHECKING:
    from .course import Course


class Verdict:
    def __init__(self, training: Training, standing: Standing, backend: str, has_checkpoint: bool) -> None:
        self._training = training
        self._standing = standing
        self._backend = backend
        self._place = _place()
        obstacle = self._obstacle(has_checkpoint)
        self.is_protected = not obstacle
        if obstacle:
            training.reporter.notice(obstacle)
            training.reporter.protection(Protection(NONE, KERAS, obstacle, self._place))

    def tell(self, course: Course | None, unsaved: list[str]) -> list[str]:
        """Return why a resume would not be exact."""
        reasons = [*self._standing.lost, *self._standing.doubts, *(course.inexact() if course else ())]
        if self._backend != "tensorflow":
            reasons.append(f"With Keras's {self._backend} backend, a resume does not restore the order of the data.")
        if self._training.ranks.spans_nodes:
            reasons.append(
                "On several nodes, Keras is saved at the ends of epochs, and a resume restores neither the order of "
                "the data nor TensorFlow's random draws."
            )
        if unsaved:
            reasons.append(f"A callback changes {listed(unsaved)}, which a resume cannot restore.")
        reasons = list(dict.fromkeys(reasons))
        if self.is_protected:
            level = INEXACT if reasons else EXACT
            self._training.reporter.protection(Protection(level, KERAS, " ".join(reasons[:2]), self._place))
        return reasons

    def _obstacle(self, has_checkpoint: bool) -> str:
        if self._training.has_too_many_calls:
            return TOO_MANY_CALLS
        if self._training.has_later_checkpoints() and not has_checkpoint:
            return f"Fit call {self._training.fits} left no checkpoint at its end, so it is trained again."
        return ""


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:3])


def _place() -> str:
    libraries = (__name__.partition(".")[0], *KERAS_PACKAGES)
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in libraries:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
