"""The batch script's note of how each of its runs ended, for a job that Slurm no longer remembers.

A line is `RESTARTS WORD STATUS`. A run writes `began` first, and touches the file for as long as it lives.
"""

import re

from gpuportal.schedulers import launcher, receipts
from gpuportal.schedulers.values import Cause, Handle, Phase, Request, Status

HEARTBEAT_SECONDS = 20
SILENT_SECONDS = 120  # less than Slurm's default MinJobAge, for which it still lists a job that has ended

_LINE = re.compile(r"^(\d{1,9}) ([a-z]+) (\d{1,3})$", re.MULTILINE | re.ASCII)
_ENDS = {
    "time": (Cause.TIME, "It reached its time limit"),
    "memory": (Cause.MEMORY, "It exceeded its memory limit"),
    "preempted": (Cause.EVICTED, "It was preempted"),
    "evicted": (Cause.EVICTED, "It was stopped on its node"),
    "began": (Cause.EVICTED, "Its node was lost"),
    "fault": (Cause.FAULT, "Slurm could not launch it on its node"),
    "cancelled": (Cause.CANCELLED, "It was cancelled"),
    # Nothing else takes a pending job out of the queue.
    "requeued": (Cause.CANCELLED, "It was cancelled while it waited in the queue"),
}


def path(submission: Request | Handle) -> str:
    return f"{receipts.folder(submission)}/ending"


def withdrawn(submission: Request | Handle) -> str:
    """A folder that tells the batch script never to run or requeue the job again."""
    return f"{receipts.folder(submission)}/withdrawn"


def read(handle: Handle) -> str:
    """A script for `parse`."""
    return f"""
        cd {handle.folder} 2>/dev/null || exit 0
        [ -e {withdrawn(handle)} ] && echo withdrawn
        [ -f {path(handle)} ] || exit 0
        echo "silent $(($(date +%s) - $(stat -c %Y {path(handle)})))"
        tail -n 50 {path(handle)} | tail -c 4096
    """


def last_run(text: str) -> int:
    """How many restarts came before the batch script's last run, or -1 if it has not run."""
    return max((int(line[0]) for line in _LINE.findall(text)), default=-1)


def parse(text: str) -> Status | None:
    # The run on a node that was taken for lost may write after the next has begun.
    lines = sorted(_LINE.findall(text), key=lambda line: int(line[0]))
    is_withdrawn = text.startswith("withdrawn\n")
    if not lines:
        return Status(Phase.ENDED, *_ENDS["cancelled"]) if is_withdrawn else None
    _, word, code = lines[-1]
    silent = re.search(r"^silent (\d{1,18})$", text, re.MULTILINE | re.ASCII)
    if word == "began" and (silent is None or int(silent[1]) < SILENT_SECONDS):
        return None
    if word == "exited":
        return Status(Phase.ENDED, launcher.cause(int(code)), exit_code=int(code))
    if word not in _ENDS:
        return None
    return Status(Phase.ENDED, *_ENDS["cancelled" if is_withdrawn else word])
