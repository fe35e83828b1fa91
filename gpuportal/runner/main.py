"""The zipapp's entry point: find the job folder, claim a start, supervise it."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import traceback
from pathlib import Path

from . import checkpoints, follower, node, outbox, secrets, starts
from .chirp import ChirpFolder
from .exits import BROKEN, CHECKPOINTED, INTERRUPTED, OUT_OF_TIME, SUCCEEDED
from .folder import JobFolder, LocalFolder
from .meeting import Seat
from .outbox import Outbox, Sequel
from .spec import Spec
from .stop import Interrupted, Stop
from .supervisor import Supervisor
from .trial.conductor import Trial

CHIRP_IS_OFF = (
    "This pool has HTCondor's chirp off. The script is restarted from each checkpoint, which is when HTCondor saves "
    "it, so frequent checkpoints slow the job. Its files cannot be fetched while it runs, and where the site protects "
    "its spool, checkpoints arrive only when the job is paused or ends."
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
    secrets.load(spec, here)
    if spec.access == "shared":
        seat = Seat.find(here)
        if seat and seat.index:
            return follower.follow(spec, LocalFolder(here), seat, stop)
        return _start(spec, here, LocalFolder(here), 0, stop)
    sequel = Sequel.take(here)
    if sequel and sequel.exit_status:
        return sequel.exit_status
    if spec.most_idle_starts:
        # Idle starts are counted by their numbers, and a shadow that never ran the job can have used one up.
        skipped = max(0, _counted("numshadowstarts") - 1 - _counted("numjobstarts"))
        spec = dataclasses.replace(spec, most_idle_starts=spec.most_idle_starts + skipped)
    folder = None if sequel else stop.during(lambda: _connect(here))
    if folder:
        return _start(spec, here, folder, _counted("numjobstarts"), stop)
    return _start_without_chirp(spec, here, sequel, stop)


def _start(spec: Spec, here: Path, folder: JobFolder, earlier: int, stop: Stop) -> int:
    number = stop.during(lambda: _claim(spec, folder, earlier))
    return (Trial if spec.trial else Supervisor)(spec, here, folder, number, stop).run([]) if number else SUCCEEDED


def _start_without_chirp(spec: Spec, here: Path, sequel: Sequel | None, stop: Stop) -> int:
    folder = Outbox(here)
    if sequel:
        number: int | None = sequel.start
    else:
        # The job folder cannot be listed, so the number must be above any that an earlier start can have taken.
        # NumJobStarts would not do: a shadow that dies takes its increase with it.
        counted = max(_counted("numshadowstarts") - 1, _counted("numjobstarts"))
        seen = [start - spec.first_start + 1 for _, start, _ in checkpoints.listed(here / "checkpoints")]
        number = stop.during(lambda: _claim(spec, folder, max([counted, *seen])))
    if number is None:
        return SUCCEEDED
    supervisor = (Trial if spec.trial else Supervisor)(spec, here, folder, number, stop, continued=sequel is not None)
    status = supervisor.run([] if sequel else [CHIRP_IS_OFF])
    if status != CHECKPOINTED:
        folder.close()
    if status not in (CHECKPOINTED, INTERRUPTED, OUT_OF_TIME):
        return status
    # Unless HTCondor is itself evicting the job, only exit 85 puts the outbox where the next start gets it from.
    Sequel(number, None if status == CHECKPOINTED else status).leave(here)
    return CHECKPOINTED


def _claim(spec: Spec, folder: JobFolder, earlier: int) -> int | None:
    """A number above those of this submission's `earlier` starts. None if one of them has ended the job."""
    if starts.has_result(folder, spec.first_start):
        return None
    return starts.claim(folder, spec.first_start - 1 + earlier)


def _connect(here: Path) -> ChirpFolder | None:
    """None where chirp is off, or cannot take what earlier starts left in the outbox."""
    folder = ChirpFolder.connect()
    token = node.read_ad("_CONDOR_JOB_AD").get("gpuportaltoken")
    if folder and token:
        try:
            outbox.deliver(here, folder, f"submits/{token}")
        except OSError:
            traceback.print_exc()
            return None
        # This tells the portal that the spool holds nothing new. Without it, the portal only looks in vain.
        with contextlib.suppress(OSError):
            folder.write_at(f"submits/{token}/direct", 0, b"%9d" % (_counted("numjobstarts") + 1))
    return folder


def _counted(attribute: str) -> int:
    count = node.read_ad("_CONDOR_JOB_AD").get(attribute, "")
    return int(count) if count.isdecimal() else 0
