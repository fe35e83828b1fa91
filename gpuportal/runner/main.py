"""The zipapp's entry point: find the job folder, claim a start, supervise it."""

from __future__ import annotations

import os
import sys
import traceback
from pathlib import Path

from . import checkpoints, node
from .chirp import ChirpFolder
from .folder import JobFolder, LocalFolder
from .spec import Spec
from .stop import Interrupted, Stop
from .supervisor import BROKEN, INTERRUPTED, SUCCEEDED, Supervisor

CHIRP_IS_OFF = (
    "This site has HTCondor's chirp off. The log, the checkpoints and the model arrive only when the job ends, "
    "and an eviction loses what this start has trained."
)


def main() -> None:
    stop = Stop()
    try:
        status = _run(Path(sys.argv[1]), stop)
    except Interrupted:
        status = INTERRUPTED
    except Exception:
        traceback.print_exc()
        status = INTERRUPTED if stop.requested else BROKEN
    sys.stderr.flush()
    os._exit(status)  # threads that were abandoned in a transfer must not meet the interpreter's shutdown


def _run(spec_path: Path, stop: Stop) -> int:
    spec = Spec.read(spec_path)
    here = Path.cwd()
    reachable = LocalFolder(here) if spec.access == "shared" else stop.during(ChirpFolder.connect)
    folder = reachable or LocalFolder(here / "outbox")
    if stop.during(lambda: _has_result(folder)):
        return SUCCEEDED
    number = stop.during(lambda: _claim(folder, 0 if reachable else _unseen_starts(here)))
    notices = [] if reachable else [CHIRP_IS_OFF]
    return Supervisor(spec, here, folder, number, stop).run(notices)


def _starts(folder: JobFolder) -> list[str]:
    return [name for name in folder.names("starts") if name.isdecimal()]


def _has_result(folder: JobFolder) -> bool:
    return any(folder.exists(f"starts/{name}/result.json") for name in _starts(folder))


def _claim(folder: JobFolder, taken: int) -> int:
    number = max([taken, *map(int, _starts(folder))]) + 1
    while not folder.make_folder(f"starts/{number:04d}"):
        number += 1
    return number


def _unseen_starts(here: Path) -> int:
    """Without chirp the job folder cannot be listed, and outbox/ must not overwrite an earlier start in it."""
    counted = node.read_ad("_CONDOR_JOB_AD").get("numjobstarts", "")
    checkpointed = [start for _, start, _ in checkpoints.listed(here / "checkpoints")]
    return max([int(counted) if counted.isdecimal() else 0, *checkpointed])
