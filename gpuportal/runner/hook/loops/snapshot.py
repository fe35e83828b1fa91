"""The state of a loop between two passes, as files in a checkpoint."""

from __future__ import annotations

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from ... import protection
from ...protection import EXACT, INEXACT, NONE, Protection
from .. import record, tf_hidden
from ..budget import Budget
from ..capturing import Declined
from ..outputs import Outputs
from ..packing import Contents
from ..ranks import MANY_RANKS, has_process_group
from ..record import Mark, Saved
from ..state import Scope, Snapshot, Unrestorable
from ..training import Training
from .items import Items
from .signals import Signals

PLACE = "place.json"
RETRY_FACTOR = 100  # a capture that was refused is tried again after this many times its cost


@dataclass
class Ending:
    """How a finished loop was left. With neither, by `break`."""

    ran_out: bool = False
    returned: int = 0  # which of its `return` statements, from 1


@dataclass(frozen=True)
class Variables:
    snapshot: Snapshot
    folder: Path
    size: int
    holds: list[str]

    def write(self) -> None:
        self.snapshot.write(self.folder)


class LoopState:
    def __init__(
        self, training: Training, site: dict[str, Any], frame: FrameType, named: dict[str, Any] | None, signals: Signals
    ) -> None:
        folder = training.workspace.folder
        self.scope = (
            Scope.of_frame(frame, folder, site["dead"]) if named is None else Scope.of_names(named, frame, folder)
        )
        self.items: Items | None = None
        self.ending = Ending()
        self.inexact: list[str] = []  # why this start has left the path of an uninterrupted run
        self._training = training
        self._site = site
        self._method = protection.LOOP if named is None else protection.NAMED
        self._signals = signals
        self._outputs = Outputs(training.workspace)
        self._retry_at = 0.0
        self.hidden = tf_hidden.in_loop(self.scope, frame, training)

    def capture(self, checkpoint: Path, mark: Mark, contents: Contents) -> Variables:
        training, snapshot = self._training, self._snapshot()
        folder = self._own_folder(checkpoint)
        folder.mkdir()
        place = {"items": self.items.describe() if self.items else None, "draws": training.seeding.draws()}
        place["tensorflow"] = self.hidden.describe() if self.hidden else None
        (folder / PLACE).write_bytes(json.dumps({**place, "inexact": self.inexact}).encode())
        holds = list(snapshot.holds)
        if training.ranks.leads:
            outputs = self._outputs.save(checkpoint, snapshot.size, contents)
            loop = {"function": self._site["function"], "ending": asdict(self.ending), "ranks": training.ranks.count}
            (checkpoint / record.RECORD).write_bytes(
                json.dumps({**training.header(mark), **loop, "outputs": outputs}).encode()
            )
            files = len(outputs["fresh"]) - len(outputs["left_out"])
            holds += [f"{files} file{'s' * (files > 1)} that the script wrote"] * bool(files)
            holds += [f"the same of each of {training.ranks.count} ranks"] * (training.ranks.count > 1)
        self.tell_protection(snapshot.inexact)
        return Variables(snapshot, folder, snapshot.size, holds)

    def place(self, saved: Saved) -> dict[str, Any]:
        """Raise if the checkpoint is not this loop's."""
        fields, ranks = saved.read(), self._training.ranks.count
        if fields["ranks"] != ranks:
            raise ValueError(f"it was made by {fields['ranks']} ranks, and the script now has {ranks}")
        if fields["function"] != self._site["function"] and not saved.is_corrected(self._training.plan.code):
            raise ValueError(f"it is of the loop in {fields['function']}, not of that in {self._site['function']}")
        place: dict[str, Any] = json.loads((self._own_folder(saved.folder) / PLACE).read_bytes())
        return place

    def restore(self, saved: Saved, place: dict[str, Any]) -> None:
        training, fields = self._training, saved.read()
        corrected = saved.is_corrected(training.plan.code)
        if training.ranks.leads:
            uploads = self._outputs.corrected_uploads(fields["outputs"]) if corrected else set()
            self._outputs.restore(saved.folder, fields["outputs"], uploads, training.is_crowded(saved))
        training.await_files()
        if self.hidden and place.get("tensorflow"):
            for doubt in self.hidden.restore(place["tensorflow"], Budget()):
                self.inexact.append(doubt)
                training.reporter.notice(f"The job resumes with a fresh data order: {doubt}.")
        training.seeding.restore_draws(place["draws"])
        for note in self.scope.restore(self._own_folder(saved.folder), corrected):
            training.reporter.notice(note)
        self.inexact = list(dict.fromkeys([*place["inexact"], *self.inexact, *self.scope.strayed]))
        self.ending = Ending(**fields["ending"])

    def tell_protection(self, reasons: list[str]) -> None:
        reasons = list(dict.fromkeys([*self.inexact, *reasons, *(self.hidden.inexact() if self.hidden else ())]))
        text = f"After a resume, the data order or the random draws differ: {_listed(reasons)}." if reasons else ""
        if not text and self._training.ranks.count > 2 and has_process_group():
            text = MANY_RANKS
        tell = self._training.reporter.lasting_doubt if self.inexact else self._training.reporter.protection
        tell(Protection(INEXACT if text else EXACT, self._method, text, self._place()))

    def _snapshot(self) -> Snapshot:
        began = time.monotonic()
        if began < self._retry_at or self._signals.has_come():
            raise Declined
        try:
            return self.scope.capture()
        except Unrestorable as refusal:
            self._refuse(
                f"The loop depends on state that cannot be saved: {_listed(refusal.obstacles)}.", refusal.names
            )
        except Exception as error:
            self._training.reporter.fault("The loop's state could not be read", error)
            self._refuse(f"The loop's state could not be read ({type(error).__name__}).", [])
        self._retry_at = began + RETRY_FACTOR * (time.monotonic() - began)
        raise Declined

    def _refuse(self, reason: str, names: list[str]) -> None:
        is_named = self._method == protection.NAMED
        advice = () if is_named else protection.advice(names, self._site["variable"], self._site["count"])
        self._training.reporter.protection(Protection(NONE, self._method, reason, self._place(), advice), any_rank=True)

    def _place(self) -> str:
        return f"{self._site['file']}:{self._site['line']}"

    def _own_folder(self, checkpoint: Path) -> Path:
        return checkpoint / f"rank-{self._training.ranks.rank}"


def _listed(reasons: list[str]) -> str:
    shown = "; ".join(reason.rstrip(".") for reason in reasons[:3])
    return f"{shown}; and {len(reasons) - 3} more" if len(reasons) > 3 else shown
