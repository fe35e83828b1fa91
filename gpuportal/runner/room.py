"""Wait out a full disk or quota."""

from __future__ import annotations

import errno
import os
import time
from typing import Callable, TypeVar

from .stop import POLL_SECONDS, Interrupted

T = TypeVar("T")

PATIENCE_SECONDS = float(os.environ.get("GPUPORTAL_ROOM_SECONDS") or 3600)
LONGEST_PAUSE_SECONDS = 30
NO_SPACE, NO_QUOTA = "No space left on device", "Disk quota exceeded"


class OutOfRoom(Interrupted):
    """No room came."""


def is_full(error: OSError) -> bool:
    # copytree gathers its errors as text.
    return error.errno in (errno.ENOSPC, errno.EDQUOT) or NO_SPACE in str(error) or NO_QUOTA in str(error)


def insist(
    work: Callable[[], T],
    on_full: Callable[[], None] = lambda: None,
    give_up: Callable[[], bool] = lambda: False,
    patience: float = PATIENCE_SECONDS,
) -> T:
    """Do work, from its beginning again for as long as it finds no room. Once `give_up` is true, one try is left."""
    first_failure = None
    while True:
        is_last = give_up()
        try:
            return work()
        except OSError as error:
            if not is_full(error):
                raise
            on_full()
            first_failure = first_failure or time.monotonic()
            waited = time.monotonic() - first_failure
            if is_last or waited >= min(patience, PATIENCE_SECONDS):
                raise OutOfRoom(error) from error
        retry = time.monotonic() + min(0.2 + waited / 10, LONGEST_PAUSE_SECONDS)
        while time.monotonic() < retry and not give_up():
            time.sleep(POLL_SECONDS)
