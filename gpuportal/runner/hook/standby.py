"""The last epoch that no checkpoint holds, kept on the node for the supervisor to store if the job is warned."""

from __future__ import annotations

import contextlib
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..exchange import Exchange
from ..folder import link_or_copy
from . import packing, record
from .record import Mark
from .snapshot import Arrays, FitState


@dataclass
class Standby:
    folder: Path
    mark: Mark
    fields: dict[str, Any]  # of its event
    contents: packing.Contents
    made: float = field(default_factory=time.monotonic)
    is_linked: bool = False


class Standbys:
    """The one that the supervisor knows of is never touched. The one before it is brought up to date as the next."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._spare = exchange.root / "spare"
        self._spare_contents: packing.Contents | None = None
        self._current: Standby | None = None

    def capture(self, state: FitState, mark: Mark, fields: dict[str, Any]) -> tuple[Standby, Arrays]:
        contents, self._spare_contents = self._spare_contents, None
        if contents is None:
            self.discard_draft()
            self._spare.mkdir()
        standby = Standby(self._exchange.standby / fields["name"], mark, fields, contents or [])
        return standby, state.capture(self._spare, mark, standby.contents)

    def complete(self, standby: Standby, arrays: Arrays) -> None:
        arrays.write()
        self._spare.rename(standby.folder)
        self._exchange.send("standby", **standby.fields)
        before, self._current = self._current, standby
        if before and not before.is_linked:
            with contextlib.suppress(FileNotFoundError):  # the supervisor has taken it, as the script is slow to end
                before.folder.rename(self._spare)
                for name in (record.WEIGHTS, record.STATE, record.RECORD):
                    (self._spare / name).unlink()
                self._spare_contents = before.contents
        for folder in self._exchange.standby.iterdir():
            if folder != standby.folder:
                shutil.rmtree(folder, ignore_errors=True)

    def discard_draft(self) -> None:
        self._spare_contents = None
        shutil.rmtree(self._spare, ignore_errors=True)

    def link(self, standby: Standby, target: Path) -> None:
        """Not a rename: the script may be killed before it can say where the standby has gone."""
        standby.is_linked = True
        for path in standby.folder.iterdir():
            link_or_copy(path, target / path.name)
