"""Move staged checkpoints into the job folder while training goes on."""

from __future__ import annotations

import queue
import shutil
import threading
from pathlib import Path

from . import checkpoints
from .folder import JobFolder
from .streams import Journal


class Uploader:
    """The hook bounds the backlog by counting staged folders, so each is removed once it is dealt with."""

    def __init__(self, folder: JobFolder, journal: Journal) -> None:
        self._folder = folder
        self._journal = journal
        self.stored: list[str] = []
        self._waiting: queue.Queue[tuple[Path, int, int, list[str]]] = queue.Queue()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, staged: Path, epoch: int, position: int, needs: list[str]) -> None:
        self._waiting.put((staged, epoch, position, needs))

    def finish(self) -> None:
        self._waiting.join()

    def _work(self) -> None:
        while True:
            staged, epoch, position, needs = self._waiting.get()
            try:
                self._upload(staged, checkpoints.seal(staged, epoch, position, needs))
            except Exception as error:
                self._journal.notice(f"The checkpoint of epoch {epoch} could not be stored in the job folder: {error}")
            finally:
                shutil.rmtree(staged, ignore_errors=True)
                self._waiting.task_done()

    def _upload(self, staged: Path, checkpoint: checkpoints.Checkpoint) -> None:
        incoming = f"incoming/{checkpoint.name}"
        self._folder.make_folder(incoming)
        for path in sorted(staged.iterdir()):
            self._folder.put(path, f"{incoming}/{path.name}")
        self._folder.rename(incoming, f"checkpoints/{checkpoint.name}")
        self._journal.record("checkpoint", **checkpoint.event_fields())
        self.stored.append(checkpoint.name)
