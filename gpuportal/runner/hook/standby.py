"""The last epoch that no checkpoint holds, kept on the node for the supervisor to store if the job is warned."""

from __future__ import annotations

import contextlib
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import checkpoints
from ..exchange import Exchange
from ..folder import link_or_copy, remove_tree
from . import packing
from .capturing import Pending, State
from .record import Mark

REUSED = (checkpoints.FIT_OUTPUTS, "callback-")  # copies of the script's files, which seldom change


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

    def capture(self, state: State, mark: Mark, fields: dict[str, Any]) -> tuple[Standby, Pending]:
        contents, self._spare_contents = self._spare_contents, None
        if contents is None:
            self.discard_draft()
            self._spare.mkdir()
        standby = Standby(self._exchange.standby / fields["name"], mark, fields, contents or [])
        pending = state.capture(self._spare, mark, standby.contents)
        standby.fields["holds"] = pending.holds
        return standby, pending

    def complete(self, standby: Standby, pending: Pending) -> None:
        pending.write()
        remove_tree(standby.folder)  # a call may end where its last standby was made
        self._spare.rename(standby.folder)
        self._exchange.send("standby", **standby.fields)
        before, self._current = self._current, standby
        if before and not before.is_linked and before.folder != standby.folder:
            with contextlib.suppress(FileNotFoundError):  # the supervisor has taken it, as the script is slow to end
                before.folder.rename(self._spare)
                for path in list(self._spare.iterdir()):
                    if not path.name.startswith(REUSED):
                        remove_tree(path)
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
        for name in checkpoints.paths(standby.folder):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(standby.folder / name, target / name)
