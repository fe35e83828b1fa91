"""Receive the calls of rewritten loops and of `gpuportal.epochs`, and pass those that can be followed to a `Loop`."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Iterable, Iterator

    from ..process import Process
    from .loop import Loop

ATTRIBUTE = "_gpuportal_loops"  # of `sys`: where a script's code finds the `Passages`


class Passage:
    """One execution of a loop, from its entry to its exit."""

    def __init__(self, passages: Passages, frame: FrameType, site: dict[str, Any], key: tuple[int, int]) -> None:
        self.site = site
        self.loop: Loop | None = None
        self.has_begun = False
        self._passages = passages
        self._frame = frame
        self._key = key

    def __enter__(self) -> None:
        self._passages.open[self._key] = self

    def __exit__(self, kind: object, *_: object) -> None:
        self._passages.open.pop(self._key, None)
        loop, self.loop = self.loop, None
        if loop:
            loop.leave(by_error=kind is not None)

    def begin(self, named: dict[str, Any] | None = None) -> Loop | None:
        if not self.has_begun:
            # Loops inside one that is not followed are not counted, for it may be skipped in the next start.
            is_inside = any(each.has_begun and not each.loop for each in list(self._passages.open.values()))
            self.has_begun = True
            if is_inside:
                return None
            try:
                from .loop import Loop

                self.loop = Loop.begin(self._passages.process(), self.site, self._frame, named)
            except Exception as error:
                self._passages.fault(error)
        return self.loop


class Passages:
    def __init__(
        self, sites: list[dict[str, Any]], process: Callable[[], Process], fault: Callable[[Exception], None]
    ) -> None:
        self.open: dict[tuple[int, int], Passage] = {}
        self.process = process
        self.fault = fault
        self._sites = sites

    def __call__(self, verb: str, site: int, value: Any) -> Any:
        """`value` is the answer under which the loop runs as it was written."""
        frame = sys._getframe(1)
        key = (id(frame), site)
        if verb == "enter":
            return Passage(self, frame, self._sites[site], key)
        passage = self.open[key]
        loop = passage.begin() if verb in ("items", "again") else passage.loop
        if loop is None:
            return value
        if verb == "items":
            return loop.over(value)
        if verb == "again":
            return loop.again()
        if verb == "ended":
            loop.run_out()
        elif verb == "return":
            loop.finish(returned=value)
        elif verb == "returning":
            loop.returning = value
        elif verb == "abandon":
            loop.is_abandoned = True
        elif verb == "returned":
            return loop.ending.returned
        elif verb == "else":
            return loop.ending.ran_out
        return value

    def named(self, epochs: Iterable[int], state: dict[str, Any], frame: FrameType) -> Iterator[int]:
        """`gpuportal.epochs` is about to be gone over."""
        for (owner, _), passage in list(self.open.items())[::-1]:
            if owner == id(frame) and passage.site["is_named"] and not passage.has_begun:
                loop = passage.begin(state)
                return iter(loop.over(epochs) if loop else epochs)
        return self._unseen(epochs, state, frame)

    def _unseen(self, epochs: Iterable[int], state: dict[str, Any], frame: FrameType) -> Iterator[int]:
        """The survey has not found this loop, so a `break` cannot be told from an error."""
        code = frame.f_code
        site = {"file": code.co_filename.rpartition("/")[2], "line": frame.f_lineno, "function": code.co_name}
        passage = Passage(self, frame, {**site, "variable": "epoch", "count": "n", "dead": [], "metrics": []}, (0, 0))
        with passage:
            loop = passage.begin(state)
            yield from loop.over(epochs) if loop else epochs
