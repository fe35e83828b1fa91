"""Every scheduler job that carried a token, from the schedulers' own queues and records."""

import json
import math
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath

_HTCONDOR = "-json -attributes ClusterId,GpuportalToken,Iwd,QDate,EnteredCurrentStatus"
_SQUEUE = "SLURM_TIME_FORMAT=%s squeue -h -o '%i %j %V %Z'"
_PREFIX = "gpuportal-"


@dataclass(frozen=True)
class Record:
    """`ended` is infinite for one that is still in the queue."""

    scheduler: str
    id: str
    token: str
    folder: str
    submitted: float
    ended: float

    @property
    def job_id(self):
        return int(PurePath(self.folder).name.partition("-")[0])

    def __str__(self):
        return f"{self.scheduler} job {self.id}"


def read(rig):
    """None if a scheduler does not answer. Queues are read first, so that no job slips between queue and records."""
    answers = [rig.sh(command) for command in (f"condor_q {_HTCONDOR}", f"condor_history {_HTCONDOR}", _SQUEUE)]
    completions = rig.sh("cat /practice/data/logs/slurm-jobs.txt")
    if None in (*answers, completions):
        return None
    return [*from_htcondor(*answers[:2]), *from_slurm(answers[2], completions)]


def from_htcondor(queue, history):
    found = {}
    for text, live in ((queue, True), (history, False)):
        for ad in json.loads(text.strip() or "[]"):
            ended = math.inf if live else ad["EnteredCurrentStatus"]
            job = str(ad["ClusterId"])
            found[job] = Record("htcondor", job, ad["GpuportalToken"], ad["Iwd"], ad["QDate"], ended)
    return list(found.values())


def from_slurm(queue, completions):
    """A requeued job has a line for each of its runs."""
    runs = [(job, name, folder, int(at), math.inf) for job, name, at, folder in map(str.split, queue.splitlines())]
    for line in completions.splitlines():
        fields = dict(re.findall(r"(\w+)=(\S*)", line))
        submitted, ended = (datetime.fromisoformat(fields[name]).timestamp() for name in ("SubmitTime", "EndTime"))
        runs.append((fields["JobId"], fields["Name"], fields["WorkDir"], submitted, ended))
    found = {}
    for job, name, folder, submitted, ended in runs:
        if before := found.get((job, name)):
            submitted, ended = min(submitted, before.submitted), max(ended, before.ended)
        found[job, name] = Record("slurm", job, name.removeprefix(_PREFIX), folder, submitted, ended)
    return [record for (_, name), record in found.items() if name.startswith(_PREFIX)]
