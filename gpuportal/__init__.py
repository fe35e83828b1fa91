"""gpuportal's library. This file alone is also what a job's script gets from `import gpuportal`."""

# It runs on the node, from Python 3.7 on, and needs only the standard library.
from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from types import FrameType

__all__ = ["epochs"]


def epochs(*bounds: int, **state: object) -> Sequence[int]:
    """`range(*bounds)`. In a gpuportal job, the named objects are checkpointed between epochs and restored in place.

    for epoch in epochs(90, model=model, optimizer=optimizer, best_loss=best_loss):
    """
    numbers = range(*bounds)
    if not hasattr(sys, "_gpuportal_loops"):
        return numbers
    return _Epochs(numbers, state, sys._getframe(1))  # type: ignore[return-value]


class _Epochs:
    def __init__(self, numbers: range, state: dict[str, object], frame: FrameType) -> None:
        self._numbers = numbers
        self._state = state
        self._frame = frame

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> int:
        return self._numbers[index]

    def __iter__(self) -> Iterator[int]:
        return sys.__dict__["_gpuportal_loops"].named(self._numbers, self._state, self._frame)  # type: ignore[no-any-return]
