"""Submit to queued: from the POST until the API has the scheduler's id, in turn with `scp` and then `ssh`."""

import re
import statistics
import time
from pathlib import Path

from benchmarks.targets import rig
from benchmarks.targets.row import Row
from tests.stack.harness import SLEEPER, Api, Portal

ROUNDS = 15
BY_HAND = {
    "htcondor": (
        "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\ntransfer_input_files = train.py\n"
        "should_transfer_files = yes\nrequest_gpus = 1\n+WantGPULab = true\nlog = job.log\nqueue\n",
        "condor_submit -terse",
        "condor_rm",
    ),
    "slurm": ("#!/bin/sh\n#SBATCH --gres=gpu:1 --mem=256\nsleep 600\n", "sbatch --parsable", "scancel"),
}


def by_hand(portal: Portal, scheduler: str) -> float:
    text, submit, cancel = BY_HAND[scheduler]
    (portal.folder / "train.py").write_text(SLEEPER)
    (portal.folder / "job").write_text(text)
    began = time.perf_counter()
    rig.scp(portal, portal.folder / "train.py", portal.folder / "job", f"{rig.LOGIN}:")
    said = rig.ssh(portal, f"{submit} job")
    took = time.perf_counter() - began
    rig.ssh(portal, f"{cancel} {re.findall('[0-9]+', said)[0]}")
    return took


def by_portal(api: Api, scheduler: str) -> float:
    began = time.perf_counter()
    job = api.submit(f"practice-{scheduler}", SLEEPER)
    rig.until(lambda: api.get(f"jobs/{job}").json()["scheduler_id"], 0.025)
    took = time.perf_counter() - began
    api.cancel(job)
    return took


def measure(folder: Path) -> list[Row]:
    rows = []
    with rig.started(folder) as portal:
        api = portal.client("user", "--staff")
        for scheduler, title in (("htcondor", "HTCondor"), ("slurm", "Slurm")):
            pairs = [(by_portal(api, scheduler), by_hand(portal, scheduler)) for _ in range(ROUNDS)]
            ours, theirs = zip(*pairs, strict=True)
            median, baseline = statistics.median(ours), statistics.median(theirs)
            measured = f"{median:.2f} s (slowest {max(ours):.2f})"
            holds = median - baseline <= 0.5
            rows.append(Row(f"Submit to queued, {title}", measured, f"by hand {baseline:.2f} s", "0.5 s more", holds))
    return rows
