"""Tell whether a full job folder, and not the script, is to blame for how the script ended."""

from __future__ import annotations

import contextlib
import os
import time

from . import room
from .context import Context

PROBE_BYTES = 256 << 10
TIGHT_BYTES = 1 << 30  # with more than this free, a script's "No space left" is about another disk
LAST_WORDS_BYTES = 2048
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 600
HOOK_PREFIX = "gpuportal: "  # the hook prints what it has no room to send


class Shortage:
    """Only where the script works inside the job folder. On HTCondor its disk is the node's."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._was_full = False
        self._stored = -1
        self._first = 0.0
        self._pause = 0.0

    def look(self) -> None:
        self._was_full = self._was_full or self._free_bytes() < PROBE_BYTES

    def spoiled(self, output: bytes, has_failed: bool, lacks_model: bool) -> bool:
        """A script that ended well is doubted only if its last words or a missing model say so."""
        if not self._context.is_shared:
            return False
        text = output.decode(errors="replace")
        last_lines = text[-LAST_WORDS_BYTES:].splitlines()
        complained = any(
            (room.NO_SPACE in line or room.NO_QUOTA in line) and not line.startswith(HOOK_PREFIX) for line in last_lines
        )
        if not (has_failed or lacks_model or complained):
            return False
        if self._was_full or room.NO_QUOTA in text or (room.NO_SPACE in text and self._free_bytes() < TIGHT_BYTES):
            return True
        try:
            self._probe()  # a quota does not show in the free space
        except OSError as error:
            return room.is_full(error)
        return False

    def wait(self, stored: int) -> None:
        """Wait for room; longer each time that the script has run out of it again without a new checkpoint."""
        if stored != self._stored:
            self._stored, self._first, self._pause = stored, time.monotonic(), 0
        elif time.monotonic() - self._first >= room.PATIENCE_SECONDS:
            raise room.OutOfRoom
        else:
            self._pause = min(4 * self._pause or FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
        self._context.stop.wait_until(time.monotonic() + self._pause)
        self._context.insist(self._probe)
        self._was_full = False

    def _free_bytes(self) -> float:
        with contextlib.suppress(OSError):
            status = os.statvfs(self._context.exchange.root)
            if status.f_blocks:
                return 0 if status.f_files and not status.f_favail else status.f_bavail * status.f_frsize
        return float("inf")

    def _probe(self) -> None:
        probe = self._context.exchange.private / "probe"
        try:
            with probe.open("wb") as target:
                target.write(os.urandom(PROBE_BYTES))  # zeros would take no room where the disk compresses
                target.flush()
                os.fsync(target.fileno())
        finally:
            with contextlib.suppress(OSError):
                probe.unlink()
