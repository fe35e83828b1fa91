"""What the saver needs of a framework's training state."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path
    from typing import Protocol

    from .packing import Contents
    from .record import Mark
else:
    Protocol = object  # Python 3.7 has none


class Declined(Exception):
    """The state cannot be captured now, and the user has been told why if they need to know."""


class Pending(Protocol):
    """The part of a checkpoint that is a copy in memory, and so may be written while training goes on."""

    @property
    def size(self) -> int: ...

    @property
    def holds(self) -> list[str]:
        """What the whole checkpoint holds, in short phrases for the job page."""

    def write(self) -> None: ...


class State(Protocol):
    def capture(self, checkpoint: Path, mark: Mark, contents: Contents) -> Pending:
        """Write state.json and all that is not pending. `contents` is what the folder's archive holds already.

        With several ranks, each is called with the same folder, and only the first writes state.json and the archive.
        """
