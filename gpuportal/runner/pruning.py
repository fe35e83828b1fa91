"""Remove the checkpoints that the job no longer needs, and what killed starts left behind."""

from __future__ import annotations

import contextlib
import json
import threading
from pathlib import Path

from . import checkpoints
from .checkpoints import Checkpoint
from .context import Context
from .folder import remove_tree

DISCARDED = ".discarded"
ABANDONED_SECONDS = 3600


class Pruner:
    """Only the newest start prunes, so that none removes what a later one is about to resume from."""

    def __init__(self, context: Context) -> None:
        self.damaged: set[str] = set()
        self._context = context
        self._folder = context.folder
        self._verified: set[str] = set()
        self._in_use: set[str] = set()  # what this start would resume from, however far another has got
        self._may_prune = False
        self._is_due = self._is_busy = False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def begin(self, resumed: list[str]) -> None:
        """Call with the checkpoints that the start has verified and chosen."""
        self._verified.update(resumed)
        self._wake(set(resumed))

    def note(self, stored: Checkpoint) -> None:
        self._verified.add(stored.name)
        self.damaged.discard(stored.name)
        self._may_prune = True
        self._wake({stored.name, *stored.needs})

    def finish(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_due and not self._is_busy)

    def discard(self, path: str) -> None:
        """By a rename first, so that nobody sees half of a folder, or finishes an upload into one."""
        aside = f"incoming/{path.replace('/', '-')}{DISCARDED}"
        self._folder.remove(aside)
        self._folder.rename(path, aside)
        with contextlib.suppress(OSError):  # on NFS an open file stays; the next round clears it
            self._folder.remove(aside)

    def _wake(self, in_use: set[str]) -> None:
        with self._changed:
            self._in_use, self._is_due = in_use, True
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._is_busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._is_due)
                self._is_due, self._is_busy = False, True
            for chore in (self._clear_incoming, self._clear_exchanges, self._free_scratch, self._prune):
                with contextlib.suppress(Exception):  # whatever is left is tried again after the next checkpoint
                    chore()

    def _clear_incoming(self) -> None:
        names = self._folder.names("incoming")
        for name in checkpoints.newest_first(names):
            if checkpoints.rank(name).start < self._context.number:
                self.discard(f"incoming/{name}")
        for name in names:
            if name.endswith(DISCARDED):
                self._folder.remove(f"incoming/{name}")

    def _clear_exchanges(self) -> None:
        """A running start touches its exchange folder every few seconds."""
        own = self._context.exchange.root
        for other in own.parent.glob("[0-9]*.runner"):
            if own.stat().st_mtime - other.stat().st_mtime > ABANDONED_SECONDS:
                remove_tree(other)

    def _free_scratch(self) -> None:
        """HTCondor sends every checkpoint to the node, where they count against the job's disk."""
        if self._context.is_shared or not self._folder.durable:
            return
        copies = self._context.here / "checkpoints"
        wanted = self._context.spec.keep_checkpoints or 0
        for _, _, name in checkpoints.listed(copies):
            if wanted > 0 and self._verify(name):  # the last chance to do so without a download
                wanted -= 1
            if name not in self._in_use:
                remove_tree(copies / name)

    def _prune(self) -> None:
        keep = self._context.spec.keep_checkpoints
        if keep is None or not self._may_prune:
            return
        present = checkpoints.newest_first(self._folder.names("checkpoints"))
        intact: dict[str, bool] = {}
        kept: set[str] = set()
        wanted = max(keep, 1)
        older = iter(present)
        for name in older:
            chain = [name, *self._needs(name)]
            for link in chain:
                if link not in intact:
                    intact[link] = self._is_intact(link) if link in present else self._lies_elsewhere(link)
            if all(intact[link] for link in chain):
                kept.update(chain)
                wanted -= 1
            if not wanted:
                break
        for name in older:  # newest first, so that a checkpoint goes before those that it needs
            if name in kept or name in self._in_use or name in self._pinned():
                continue
            if self._context.stop.requested or self._context.is_superseded():
                return
            self.discard(f"checkpoints/{name}")
            self._context.journal.record("pruned", name=name)

    def _pinned(self) -> set[str]:
        markers = checkpoints.newest_first(self._folder.names("keep")) if self._folder.exists("keep") else []
        return {name for marker in markers for name in (marker, *self._needs(marker))}

    def _needs(self, name: str) -> tuple[str, ...]:
        described = self._describe(name)
        return described[0].needs if described else ()

    def _describe(self, name: str) -> tuple[Checkpoint, dict[str, int]] | None:
        """The checkpoint and the size of each file, or None if the manifest is damaged."""
        path = f"checkpoints/{name}/{checkpoints.MANIFEST}"
        if not self._folder.exists(path):
            return None
        try:
            manifest = json.loads(self._folder.read(path))
            return Checkpoint.of(name, manifest), {file["path"]: file["size"] for file in manifest["files"]}
        except checkpoints.GARBLED:
            return None

    def _is_intact(self, name: str) -> bool:
        """Checksums are read once in a start, and sizes every time."""
        described = self._describe(name)
        if described is None or not self._verify(name):
            return False
        try:
            return all(self._folder.size(f"checkpoints/{name}/{path}") == size for path, size in described[1].items())
        except OSError:
            return False

    def _verify(self, name: str) -> bool:
        copy = self._local(name)
        if copy and name not in self._verified and name not in self.damaged:
            (self.damaged if checkpoints.fault(copy) else self._verified).add(name)
        return name not in self.damaged

    def _lies_elsewhere(self, name: str) -> bool:
        """Without chirp the runner's folder holds only this submission's checkpoints."""
        return not self._folder.durable and self._local(name) is not None and self._verify(name)

    def _local(self, name: str) -> Path | None:
        roots = self._folder.checkpoint_roots(self._context.here)
        return next((root / name for root in roots if (root / name).is_dir()), None)
