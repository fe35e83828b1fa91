"""Move staged checkpoints into the job folder while training goes on."""

from __future__ import annotations

import contextlib
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from . import checkpoints, room
from .checkpoints import Checkpoint
from .context import Context
from .protection import NONE, Protection
from .pruning import Pruner
from .stop import ROOM

TRIES = 3
SLOW_SECONDS = 2.0
RETRY_SECONDS = 0.3
BLOCKING_BACKLOG = 3  # the hook stages no more than this, and then a fit's end waits


@dataclass(frozen=True)
class Staged:
    folder: Path
    epoch: int | None
    position: int
    needs: list[str]
    kind: str = checkpoints.KERAS
    holds: tuple[str, ...] = ()


class Uploader:
    """The hook bounds the backlog by counting staged folders, so each is removed once it is dealt with."""

    def __init__(self, context: Context, pruner: Pruner) -> None:
        self.stored: list[str] = []
        self._context = context
        self._pruner = pruner
        self._waiting: list[Staged] = []  # the first is under way
        self._changed = threading.Condition()
        self._is_awaited = False
        self._waits_for_room = True
        self._is_slow = self._is_chain_broken = False
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, staged: Staged) -> None:
        with self._changed:
            self._waiting.append(staged)
            self._changed.notify_all()

    def finish(self, but: int = 0) -> None:
        """Wait until no more than `but` checkpoints are left."""
        with self._changed:
            self._is_awaited = True
            self._changed.wait_for(lambda: len(self._waiting) <= but)
            self._is_awaited = False

    def stop_waiting_for_room(self) -> None:
        self._waits_for_room = False

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
            staged = self._waiting[0]
            try:
                self._store(staged)
            except Exception as error:
                what = "the script's files" if staged.kind == checkpoints.FILES else f"epoch {staged.epoch}"
                text = f"The checkpoint of {what} could not be stored in the job folder: {error}"
                self._context.notice(text, topic=f"not stored: {type(error)}")
            finally:
                shutil.rmtree(staged.folder, ignore_errors=True)
                with self._changed:
                    del self._waiting[0]
                    self._changed.notify_all()

    def _store(self, staged: Staged) -> None:
        def is_overtaken() -> bool:
            return any(staged.folder.name not in later.needs for later in self._waiting[1:])

        def is_dispensable() -> bool:
            return not self._waits_for_room or is_overtaken()

        if self._is_slow and self._context.stop.requested and is_overtaken():
            return  # the time that is left goes to the newest
        failures = 0
        while True:
            try:
                checkpoint = self._context.insist(lambda: self._upload(staged), is_dispensable)
                break
            except room.OutOfRoom:
                if is_dispensable() or self._context.stop.requested:
                    raise
                # Training that still goes on is worth more than a fresh start, which would find no room either.
                if self._is_awaited or len(self._waiting) >= BLOCKING_BACKLOG:
                    self._context.stop.request(ROOM)
                    raise
            except OSError:
                failures += 1
                if failures == TRIES or self._context.stop.requested:
                    raise
                time.sleep(RETRY_SECONDS)
        self._context.journal.record("checkpoint", **checkpoint.event_fields())
        self._pruner.note(checkpoint)
        self.stored.append(checkpoint.name)

    def _tell_broken_chain(self, missing: str) -> None:
        if not self._is_chain_broken:
            self._is_chain_broken = True
            reason = f"Checkpoint {missing} could not be stored, and every later one of this start needs it."
            self._context.journal.record("protection", **Protection(NONE, reason=reason).event_fields())

    def _upload(self, staged: Staged) -> Checkpoint:
        folder, began = self._context.folder, time.monotonic()
        if (staged.folder / checkpoints.MANIFEST).exists():  # by an earlier try
            checkpoint = Checkpoint.read(staged.folder)
        else:
            checkpoint = checkpoints.seal(
                staged.folder, staged.epoch, staged.position, staged.needs, staged.kind, staged.holds
            )
        present = folder.names("checkpoints")
        missing = [name for name in staged.needs if name not in present and folder.durable]
        if missing:
            self._tell_broken_chain(missing[0])
            raise ValueError(f"it needs checkpoint {missing[0]}, which is not there")
        incoming = f"incoming/{checkpoint.name}"
        try:
            if not folder.make_folder(incoming):
                folder.remove(incoming)
                folder.make_folder(incoming)
            # No folder is made twice: if a later start clears this one away, the upload fails and is never partial.
            folder.put_all(staged.folder, [*checkpoints.paths(staged.folder), checkpoints.MANIFEST], incoming)
            # The name of a standby that was stored early may come again, as the end of its fit.
            if checkpoint.name in present and checkpoint.name in (*self._pruner.damaged, *self.stored):
                self._pruner.discard(f"checkpoints/{checkpoint.name}")
            folder.rename(incoming, f"checkpoints/{checkpoint.name}")
        except OSError:
            with contextlib.suppress(OSError):
                folder.remove(incoming)  # or it would take the room that the log needs
            raise
        seconds = time.monotonic() - began
        self._context.stop.allow(seconds)
        self._is_slow = seconds > SLOW_SECONDS
        return checkpoint
