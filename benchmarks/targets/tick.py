"""One watch tick: a whole round of the account's loop and its side threads, over jobs that are really queued.

The loop runs in this process. Commands are counted on the login node. A job made by hand holds every GPU.
The census has an interval of its own, and is left out. Every sixth tick also has a side thread look at why jobs wait,
with further queries, which is timed apart.
"""

import os
import statistics
import threading
import time
from pathlib import Path

import django

from benchmarks.targets import rig
from benchmarks.targets.row import Row
from gpuportal.practice import tools
from gpuportal.practice.clusters import PracticeClusters

ROUNDS = 7
COMMANDS = ("condor_q", "condor_history", "condor_status", "squeue", "sacct", "scontrol", "sinfo")
COUNTING = "".join(f'{name}() {{ echo {name} >> "$HOME/asked"; command {name} "$@"; }}\n' for name in COMMANDS)
SITES = {
    "htcondor": (
        "HTCondor",
        "condor_q",
        "printf 'executable=/bin/sleep\\narguments=999\\nrequest_gpus=4\\n+WantGPULab=true\\nqueue\\n' | condor_submit",
        "condor_q -run -af ClusterId",
    ),
    "slurm": ("Slurm", "squeue", "sbatch -N 2 --gres=gpu:2 --mem=10 --wrap 'sleep 3000'", "squeue -h -t R"),
}


def measure(folder: Path) -> list[Row]:
    os.environ.update(GPUPORTAL_HOME=str(folder), GPUPORTAL_DATABASE_URL="", DJANGO_SETTINGS_MODULE="portal.settings")
    django.setup()
    from django.conf import settings

    from clusters.models import Cluster
    from portal.management import database
    from portal.server import practice

    settings.ALLOWED_HOSTS.append("testserver")
    database.migrate()
    tools.install_clusters(lambda _: None)
    clusters = PracticeClusters(folder / "practice")
    try:
        practice.register(clusters.start())
        Cluster.objects.update(setup=COUNTING, sample_seconds=30000)
        return [_row(scheduler) for scheduler in SITES]
    finally:
        clusters.stop()


def _row(scheduler: str) -> Row:
    from django.conf import settings

    from clusters import leases
    from clusters.models import Account
    from jobs import admission
    from jobs.models import Job
    from tests.people import Person
    from workers import submitting
    from workers.loop import AccountLoop

    title, query, block, blocking = SITES[scheduler]
    account, person = Account.objects.get(cluster__scheduler=scheduler), Person(scheduler, is_staff=True)
    lease = leases.acquire(account.pk)
    assert lease
    loop, settings.QUEUE_SECONDS = AccountLoop(lease), 10**6
    link = loop._connect(account)
    link.transport.run(block)
    rig.until(lambda: link.transport.run(blocking).text.strip(), 0.2)

    def tick() -> float:
        loop._tick.hurry()
        loop._waiting.hurry()
        began = time.perf_counter()
        loop._round()
        for thread in threading.enumerate():
            if thread.name.startswith(f"{loop.name}-"):
                thread.join()
        return time.perf_counter() - began

    seconds, queries = {}, 0.0
    for more, count in ((100, 100), (900, 1000)):
        made = person.send("sweeps", cluster=account.cluster.name, grid=f"--seed 1..{more}", at_once=more)
        assert made.status_code == 201, made.content
        while Job.objects.filter(account=account, state__in=("waiting", "submitting")).exists():
            admission.admit_due()
            submitting.submit_due(link)
        for _ in range(3):  # the first ones store each job's reason for waiting
            tick()
        link.transport.run(": > asked")
        seconds[count] = statistics.median(tick() for _ in range(ROUNDS))
        queries = len(link.transport.run("cat asked").text.split()) / ROUNDS
        assert Job.objects.filter(account=account, state="queued").count() == count
    settings.QUEUE_SECONDS = 1
    first, *later = (tick() for _ in range(4))
    timing = f"began=$(date +%s%N); {query} >/dev/null; echo $(($(date +%s%N) - began))"
    alone = statistics.median(int(link.transport.run(timing).text) for _ in range(ROUNDS)) / 1e6
    link.transport.run("condor_rm -all" if scheduler == "htcondor" else "scancel --me")
    if scheduler == "htcondor":
        rig.until(lambda: not link.transport.run("condor_q -af ClusterId").text.strip(), 1)
    link.close()
    ratio = seconds[1000] / seconds[100]
    return Row(
        f"One tick over 1,000 queued jobs, {title}",
        f"{seconds[1000]:.2f} s, {queries:g} query, {ratio:.1f} times 100 jobs",
        f"`{query}` alone {alone:.0f} ms; with the look {statistics.median(later):.2f} s (the first {first:.1f})",
        "2 s, 1 query, 12 times",
        seconds[1000] < 2 and queries == 1 and ratio <= 12,
    )
