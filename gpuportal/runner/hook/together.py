"""Save with several ranks: the first decides, and each adds its own state to the same checkpoint."""

from __future__ import annotations

import contextlib
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any, Callable

from ..exchange import Exchange, Plan
from .capturing import Declined, Pending, State
from .packing import Contents
from .ranks import Ranks
from .record import Mark
from .report import Reporter, summary
from .saving import Saver
from .standby import Standby
from .timing.stopwatch import saving
from .turns import Ledger


class Together(Saver):
    """All ranks call `save_epoch`, `wants_step`, `save_step`, `save` and `stand_by` at the same places."""

    def __init__(self, exchange: Exchange, plan: Plan, ledger: Ledger, reporter: Reporter, ranks: Ranks) -> None:
        super().__init__(exchange, plan, ledger, reporter)
        self._ranks = ranks
        self._is_broken = False
        self._parts: Path | None = None

    def save_epoch(self, state: State, mark: Mark) -> None:
        self._all(super().save_epoch, state, mark)

    def save_step(self, state: State, mark: Mark) -> None:
        self._all(super().save_step, state, mark)

    def save(self, state: State, mark: Mark) -> None:
        self._all(super().save, state, mark)

    def stand_by(self, state: State, mark: Mark, timed: bool = False, at_once: bool = False) -> Standby | None:
        standby: Standby | None = self._all(partial(super().stand_by, timed=timed, at_once=at_once), state, mark)
        return standby

    def wants_step(self) -> bool:
        with contextlib.suppress(OSError):
            return not self._is_broken and bool(self._ranks.share(super().wants_step()))
        self._break_up()
        return False

    @saving
    def _all(self, method: Callable[[State, Mark], Any], state: State, mark: Mark) -> Any:
        if isinstance(state, _Led):  # one of the saver's methods has called another
            return method(state, mark)
        if self._is_broken:
            return None
        try:
            if not self._ranks.leads:
                return self._obey(state, mark)
            try:
                return method(_Led(state, self._ranks), mark)
            finally:
                self._ranks.share(None)
        except ConnectionError:
            self._break_up()
            return None

    def _break_up(self) -> None:
        self._is_broken = True
        if not self._exchange.warned.exists():  # an eviction ends the ranks one by one
            self._reporter.suspend_protection("One of the ranks has left the training, so no more is saved.")

    def _obey(self, state: State, mark: Mark) -> None:
        for folder, place in iter(lambda: self._ranks.share(None), None):
            answer: dict[str, Any] = {}
            try:
                if self._ranks.node:
                    answer["parts"] = self._write_apart(state, mark, place)
                else:
                    state.capture(Path(folder), mark, []).write()
            except Exception as error:
                answer["fault"] = [isinstance(error, Declined), f"rank {self._ranks.rank}: {summary(error)}"]
            self._ranks.gather(answer)

    def _write_apart(self, state: State, mark: Mark, place: list[int]) -> list[str]:
        """On another node, the first rank's folder may be missing from NFS's cache, or be the one that had its name.

        So this rank's files get a folder whose name no node has seen, and the first rank moves them.
        """
        if place != _place(mark):
            raise ValueError("it is at another place in the training than the first rank")
        if self._parts:
            shutil.rmtree(self._parts, ignore_errors=True)
        self._parts = self._exchange.root / f"parts-{os.urandom(8).hex()}"
        self._parts.mkdir()
        state.capture(self._parts, mark, []).write()
        return [str(path) for path in self._parts.iterdir()]


class _Led:
    def __init__(self, state: State, ranks: Ranks) -> None:
        self._state = state
        self._ranks = ranks

    def capture(self, checkpoint: Path, mark: Mark, contents: Contents) -> Pending:
        self._ranks.share([str(checkpoint), _place(mark)])
        try:
            pending = self._state.capture(checkpoint, mark, contents)
        finally:
            answers = self._ranks.gather({})
        for is_declined, text in (answer["fault"] for answer in answers if "fault" in answer):
            raise (Declined if is_declined else RuntimeError)(text)
        for part in (Path(name) for answer in answers for name in answer.get("parts", ())):
            part.rename(checkpoint / part.name)
        return pending


def _place(mark: Mark) -> list[int]:
    return [mark.epoch, mark.step, mark.finished]
