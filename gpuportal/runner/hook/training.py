"""What lasts from one call, of a fit or a loop, to the next. A call is known by its number in its Python."""

from __future__ import annotations

import contextlib
import signal
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, Iterator

from .. import caches
from ..checkpoints import Checkpoint
from ..exchange import Exchange, Plan
from ..protection import INEXACT, OWN, Protection
from . import record, route
from .outputs import Workspace
from .ranks import Ranks, has_tensorflow_workers, may_cooperate
from .record import Mark, Saved
from .report import Reporter, summary
from .saving import Saver
from .seeding import Seeding
from .together import Together
from .turns import Ledger, Turns

STOP_NEWS_SECONDS = 1.0
MOST_CALLS = 1000  # each ends in a checkpoint, and some scripts call fit once for every batch
TOO_MANY_CALLS = (
    f"Only the first {MOST_CALLS} training calls or loops of a script are checkpointed, so an eviction would repeat "
    "later ones. Train for many epochs in one to avoid that."
)

APART = (
    "The script has made no process group and no MultiWorkerMirroredStrategy. Unless it divides the work in its own "
    "way, every node repeats it: then run it on one node."
)


class Training:
    def __init__(
        self,
        exchange: Exchange,
        plan: Plan,
        turns: Turns,
        ledger: Ledger,
        saved: list[Saved],
        seeding: Seeding,
        ranks: Ranks,
    ) -> None:
        self.plan = plan
        self.turns = turns
        self.ledger = ledger
        self.seeding = seeding
        self.reporter = turns.reporter
        self.ranks = ranks
        self.saver = (
            Together(exchange, plan, ledger, self.reporter, ranks)
            if ranks.count > 1
            else Saver(exchange, plan, ledger, self.reporter)
        )
        self.workspace = Workspace(plan, self.reporter)
        self.fits = self._loops = 0
        self._exchange = exchange
        self._saved = {} if ledger.outdated else {each.mark.call: each for each in saved}
        self._newest = saved[-1] if saved else None
        self._restored: Saved | None = None

    @classmethod
    def join(cls, exchange: Exchange, plan: Plan, turns: Turns, seeding: Seeding, ranks: Ranks) -> Training | None:
        """Return None if it is not this Python's turn."""
        saved = []
        for folder in map(Path, plan.resume):
            with restoring(folder.name, turns.reporter):
                saved.append(Saved(folder))
        taken = turns.take(saved) if ranks.leads else None
        shared = ranks.share(asdict(taken) if taken else None)
        return cls(exchange, plan, turns, taken or Ledger(**shared), saved, seeding, ranks) if shared else None

    def count_call(self) -> Saved | None:
        """Return where an earlier start got to in this call."""
        self.fits, self._loops = self.fits + 1, 0
        self.ledger.calls += 1
        return self._match()

    def begin_across_nodes(self) -> None:
        if self.ranks.spans_nodes and not may_cooperate():
            self.reporter.notice_once(APART)
        # TensorFlow's workers swallow SIGTERM behind Python's back, and would be waited for as if they were saving.
        if self.ranks.spans_nodes and has_tensorflow_workers() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def await_files(self) -> None:
        """Until the first rank has restored the script's files, which the others may read."""
        self.ranks.share(None)
        if self.ranks.node:
            caches.refresh(self.workspace.folder)

    def next_call(self) -> Saved | None:
        return self._saved.get((self.ledger.turn, self.fits + 1, 0))

    def count_loop(self) -> Saved | None:
        self._loops += 1
        return self._match()

    @property
    def call(self) -> tuple[int, int, int]:
        return self.ledger.turn, self.fits, self._loops

    @property
    def has_too_many_calls(self) -> bool:
        return self.ledger.calls > MOST_CALLS

    def header(self, mark: Mark) -> dict[str, Any]:
        """What state.json begins with, whatever the framework."""
        return {"format": record.FORMAT, "mark": asdict(mark), **self.turns.describe()}

    def is_crowded(self, saved: Saved) -> bool:
        """Whether another Python trains beside this one, or did when the checkpoint was made."""
        return bool(saved.maker.get("crowded")) or self.turns.is_crowded()

    def has_later_checkpoints(self) -> bool:
        return bool(self._saved) and max(self._saved) > self.call

    def tell_correction(self, text: str) -> None:
        """Old checkpoints stay in `needs`, but the user has heard of them once the corrected script has made one."""
        if self._newest and self._newest.is_corrected(self.plan.code):
            self.reporter.notice(text)

    def note_restored(self, saved: Saved, ends_call: bool) -> None:
        self._restored = saved
        self.ledger.position = saved.mark.position
        self.saver.pacing.count_from(saved.mark.position)
        self.saver.restored = saved.name
        if ends_call:
            self.ledger.needs.append(saved.name)
        if saved is self._newest:
            self._announce(saved)

    def drop_later_checkpoints(self) -> None:
        assert self._restored
        self._outdate_checkpoints()
        self._announce(self._restored)

    def leave_to_script(self, evidence: str) -> None:
        """The script has resumed by itself, from files that outlasted the start, and must not be resumed twice."""
        self._outdate_checkpoints()
        self.reporter.send("declined")
        reason = f"The script has resumed by itself ({evidence}), so the runner's checkpoint is not used."
        self.reporter.notice(reason)
        self.reporter.lasting_doubt(Protection(INEXACT, OWN, f"{reason} What it does not save itself begins afresh."))

    def hand_on(self) -> None:
        if not self.ranks.leads:
            return
        with contextlib.suppress(OSError):  # on a full disk, the checkpoints will have said so
            self.turns.write(self.ledger)

    def leave(self) -> None:
        """As the script ends: a corrected one may call fit less often than the one that made the checkpoints."""
        later = (saved for call, saved in self._saved.items() if call > self.call and call[0] == self.ledger.turn)
        unreached = next(later, None)
        if unreached and self._restored and unreached.is_corrected(self.plan.code):
            last = "this loop" if self._loops else f"fit call {self.fits}"
            self.reporter.notice(f"The script now ends after {last}, so the checkpoints of later calls are not used.")
            self.drop_later_checkpoints()
            self.hand_on()

    def is_evicted(self) -> bool:
        exchange, handles_sigterm = self._exchange, self.saver.alarm.script_handles_sigterm()
        return bool(self.ranks.share(is_eviction(exchange) if handles_sigterm else exchange.warned.exists()))

    def _outdate_checkpoints(self) -> None:
        """Positions go on from the newest, or the next start would prefer it to those that replace it."""
        assert self._newest
        self._saved = {}
        self.ledger.outdated = True
        self.ledger.position = self._newest.mark.position
        self.saver.pacing.count_from(self.ledger.position)

    def _match(self) -> Saved | None:
        """The checkpoint with this call's number, unless the script has come here by another way than to that."""
        saved = self._saved.get(self.call)
        with self.reporter.shielded("The script's place could not be read"):
            # Ranks may take ways of their own.
            self.turns.route = route.route(self.plan.working_folder) if self.ranks.count == 1 else {}
        now = self.turns.route
        if not saved or not now or saved.is_corrected(self.plan.code) or not route.differs(saved.route, now):
            return saved
        ahead = [each for call, each in self._saved.items() if call >= self.call and call[0] == self.ledger.turn]
        for index, each in enumerate(ahead):
            if each.route == now:
                self.ledger.needs += [skipped.name for skipped in ahead[:index]]
                self.fits, self._loops = each.mark.fit, each.mark.loop
                return each
        ways = [" from ".join(each["stops"][:3]) for each in (now, saved.route)]
        self.leave_to_script(f"it now trains at {ways[0]}, in place of {ways[1]}")
        return None

    def _announce(self, saved: Saved) -> None:
        if not self.ranks.leads:
            return
        self.reporter.send("resumed", **Checkpoint.read(saved.folder).event_fields())
        if saved.code and saved.is_corrected(self.plan.code):
            self.reporter.notice(
                f"The job's code or settings have changed since checkpoint {saved.name}. The new script goes on "
                f"from its weights, after epoch {saved.mark.epoch}."
            )


@contextlib.contextmanager
def restoring(name: str, reporter: Reporter) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reporter.fail(
            f"Checkpoint {name} could not be restored ({summary(error)}). If the fault is the script's, correct it "
            "and resume. Otherwise run it again as a new job, to train from the beginning."
        )


def is_eviction(exchange: Exchange) -> bool:
    """Slurm's signal may come before the supervisor's warning."""
    deadline = time.monotonic() + STOP_NEWS_SECONDS
    while not exchange.warned.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return exchange.warned.exists()
