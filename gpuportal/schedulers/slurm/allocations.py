"""When a job held its nodes: from accounting, else from the queue and the batch script's own record.

Without accounting, Slurm forgets a run's times when it requeues the job. So each run writes down what Slurm says of
it, in lines of `RESTARTS began TIME PARTITION NODES` and `RESTARTS ended TIME`.
"""

import dataclasses
import re

from gpuportal.schedulers import receipts
from gpuportal.schedulers.values import Allocation, Handle, Request

MOST_LINES = 4000
FORMAT = "JobIDRaw,JobName,Start,End,Partition,NodeList"
QUEUE_COMMAND = (
    "SLURM_TIME_FORMAT=%s squeue -h -a --me -t BF,CA,CD,DL,F,NF,OOM,PR,TO "
    "-O 'JobID:|,Name:|,StartTime:|,EndTime:|,Partition:|,NodeList:'"
)

_NOTED = re.compile(r"^(\d{1,9}) (began|ended) (\d{1,11})(?: ([\w.-]*) (\S*))?$", re.MULTILINE | re.ASCII)
_LISTED = re.compile(r"^(\d{1,18})\|\w+-([0-9a-f]+)\|(\d{1,11})\|(\w+)\|([\w.,-]*)\|(\S+) *$", re.MULTILINE | re.ASCII)


def path(submission: Request | Handle) -> str:
    return f"{receipts.folder(submission)}/times"


def read(handle: Handle) -> str:
    """A script for `parse_noted`."""
    return f"head -n {MOST_LINES} {handle.folder}/{path(handle)} 2>/dev/null | cut -c 1-400"


def parse_noted(text: str) -> list[Allocation]:
    """A run may note its end several times, on its way out. Slurm ended it at the earliest."""
    runs: dict[int, Allocation] = {}
    for restarts, word, time, partition, nodes in _NOTED.findall(text):
        run = runs.get(int(restarts))
        if word == "began":
            runs[int(restarts)] = Allocation(float(time), None, nodes, partition)
        elif run and run.began <= float(time) < (run.ended or float("inf")):
            runs[int(restarts)] = dataclasses.replace(run, ended=float(time))
    return [runs[restarts] for restarts in sorted(runs)]


def parse_listed(text: str) -> dict[tuple[str, str], list[Allocation]]:
    """By token and id. A job that was cancelled in the queue has times too, but no nodes."""
    found: dict[tuple[str, str], list[Allocation]] = {}
    for job_id, token, began, ended, partition, nodes in _LISTED.findall(text):
        if nodes != "(null)":
            end = max(float(began), float(ended)) if ended.isdecimal() and len(ended) <= 11 else None
            found.setdefault((token, job_id), []).append(Allocation(float(began), end, nodes, partition))
    return found


def merge(listed: list[Allocation], noted: list[Allocation]) -> list[Allocation]:
    """What Slurm lists counts. The notes add the runs that it has forgotten, and what accounting has yet to hear."""
    runs = {run.began: run for run in listed}
    # A node that cannot ask Slurm notes its own time, which is a little later.
    unnoted = [each for each in listed if each.began not in {run.began for run in noted}]
    for run in noted:
        same = runs.get(run.began) or next((each for each in reversed(unnoted) if _holds(each, run.began)), None)
        if same is None:
            runs[run.began] = run
        elif same.ended is None:
            runs[same.began] = dataclasses.replace(same, ended=run.ended)
    return [runs[began] for began in sorted(runs)]


def _holds(run: Allocation, time: float) -> bool:
    return run.began <= time <= (run.ended or float("inf"))
