"""The zipapp's entry point: find the job folder, claim a start, supervise it."""

from __future__ import annotations

import os
import sys
import traceback
from pathlib import Path

from . import checkpoints, node, starts
from .chirp import ChirpFolder
from .exits import BROKEN, SUCCEEDED
from .folder import LocalFolder
from .spec import Spec
from .stop import Interrupted, Stop
from .supervisor import Supervisor

CHIRP_IS_OFF = (
    "This site has HTCondor's chirp off. The log, the checkpoints and the model arrive only when the job ends, "
    "and an eviction loses what this start has trained."
)


def main() -> None:
    stop = Stop()
    try:
        status = _run(Path(sys.argv[1]), stop)
    except Interrupted:
        status = stop.status
    except Exception:
        traceback.print_exc()
        status = stop.status if stop.requested else BROKEN
    sys.stderr.flush()
    os._exit(status)  # threads that were abandoned in a transfer must not meet the interpreter's shutdown


def _run(spec_path: Path, stop: Stop) -> int:
    spec = Spec.read(spec_path)
    here = Path.cwd()
    reachable = LocalFolder(here) if spec.access == "shared" else stop.during(ChirpFolder.connect)
    folder = reachable or LocalFolder(here / "outbox")
    if stop.during(lambda: starts.has_result(folder, spec.first_start)):
        return SUCCEEDED
    taken = spec.first_start - 1 + (0 if reachable else _unseen_starts(here, spec.first_start))
    number = stop.during(lambda: starts.claim(folder, taken))
    notices = [] if reachable else [CHIRP_IS_OFF]
    return Supervisor(spec, here, folder, number, stop).run(notices)


def _unseen_starts(here: Path, first: int) -> int:
    """Without chirp the job folder cannot be listed, and outbox/ must not overwrite an earlier start in it."""
    counted = node.read_ad("_CONDOR_JOB_AD").get("numjobstarts", "")
    checkpointed = [start - first + 1 for _, start, _ in checkpoints.listed(here / "checkpoints")]
    return max([int(counted) if counted.isdecimal() else 0, *checkpointed])
