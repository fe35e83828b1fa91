"""The users: they keep jobs on both schedulers, and resume those that have stopped for a good reason."""

import contextlib
import math
import random
import threading
import time

from tests.soak import judge, workloads
from tests.soak.jobs import Job
from tests.soak.rig import until
from tests.stack.harness import FINISHED

SCHEDULERS = ("htcondor", "slurm")
WIDTH = 12  # jobs at a time, which two cores can carry
HELD_SECONDS = 45  # the portal may go on showing a hold that a fault has just released


class Missed(Exception):
    """The fault did not take effect, and does not count."""


class Crowd:
    def __init__(self, rig, seed, count):
        self.rig = rig
        self.jobs = []
        self.wide_hits = []
        self.resumed = []  # why a user had to step in
        self._count = count
        self._width = min(WIDTH, count)
        self._seed = seed
        self._lock = threading.Lock()
        self._held_since = {}

    def active(self, scheduler=None):
        return [job for job in self.jobs if not job.retired and scheduler in (None, job.scheduler)]

    def placement(self, scheduler):
        """Only jobs in `preempt` take Slurm's GPUs, so that a rival for them can always start."""
        if scheduler == "htcondor":
            return {"cluster": "practice-htcondor", "pools": ["gpulab", "backfill", "campus", "ospool"], "gpus": 0}
        preempt = sum(job.fields["pools"] == ["preempt"] for job in self.active()) < 3
        return {"cluster": "practice-slurm", "pools": ["preempt" if preempt else "normal"], "gpus": int(preempt)}

    @contextlib.contextmanager
    def new_job(self, scheduler=None, **fields):
        """A job that is reserved and not yet submitted."""
        with self._lock:
            number = len(self.jobs) + 1
            scheduler = scheduler or min(SCHEDULERS, key=lambda name: len(self.active(name)))
            large = not any(job.workload.checkpoint_mb for job in self.active(scheduler))
            workload = workloads.draw(number, random.Random(f"{self._seed} {number}"), large)
            job = Job(self.rig, workload, self.placement(scheduler) | fields)
            job.reserved.acquire()
            self.jobs.append(job)
        try:
            yield job
        finally:
            job.reserved.release()

    @contextlib.contextmanager
    def victim(self, chance, scheduler=None, suits=lambda job, line: True):
        """Reserve a job whose script is running, and give it with its processes. Those least hit come first."""

        def reserve():
            for job in sorted(self.active(scheduler), key=lambda job: len(job.story.hits) + 3 * chance.random()):
                if (line := job.last_step()) and suits(job, line) and job.reserved.acquire(blocking=False):
                    if not job.retired and (running := job.running()) and suits(job, running.line):
                        return job, running
                    job.reserved.release()
            return None

        if not (found := until(reserve, 8, 0.7)):
            raise Missed("no job was ready for it")
        began = time.time()
        try:
            yield found
        except Missed as why:
            found[0].story.misses.append((began, str(why)))
            raise
        finally:
            found[0].reserved.release()

    def turn_over(self, progress):
        """Spread the jobs over the faults, of which the fraction `progress` is done."""
        due = self._width + (self._count - self._width) * min(1, progress / 0.85)
        fewest = min(len(self.active(scheduler)) for scheduler in SCHEDULERS)
        in_play = sum(bool(job.story.hits) or not job.retired for job in self.jobs)
        if in_play < due or (progress < 1 and fewest < max(1, self._width // 3)):
            with self.new_job() as job:
                job.submit()
        if len(self.active()) > self._width:
            fullest = max(map(self.active, SCHEDULERS), key=len)
            for job in fullest:
                if job.story.hits and job.reserved.acquire(blocking=False):
                    job.retire()
                    job.reserved.release()
                    break

    def all_submitted(self):
        return len(self.jobs) >= self._count

    def enough_hit(self):
        return sum(bool(job.story.hits) for job in self.jobs) >= self._count

    def all_ended(self):
        return all(job.story.first_end for job in self.jobs)

    def tend(self):
        """Look at the list of jobs once, and see to those that no fault is handling."""
        states = {job["id"]: job["state"] for job in self.rig.call("GET", "jobs?limit=1000").json()["items"]}
        for job in list(self.jobs):
            if states.get(job.story.id) not in ("held", "paused", *FINISHED):
                self._held_since.pop(job, None)
            elif not job.story.first_end and job.reserved.acquire(blocking=False):
                try:
                    self._see_to(job, job.get().json())
                finally:
                    job.reserved.release()

    def _see_to(self, job, shown):
        state, reason, now = shown["state"], shown["reason"], time.time()
        disk_was_full = any(hit.kind == judge.CLUSTER_DISK_FULL and now - hit.ended < 150 for hit in self.wide_hits)
        if state == "failed" and "without progress" in reason:
            ledger = job.ledger()
            last_start = {line.get("step") for line in ledger if line["start"] == ledger[-1]["start"]}
            if len(last_start) > 2 * job.workload.interval and not disk_was_full:
                job.complain(judge.WRONG, f"It was making progress, but: {reason}")
            self._resume(job, state, "stopped without progress")
        elif state in FINISHED:
            job.story.first_end, job.retired = state, True
            job.story.rests.append((state, now, math.inf))
        elif state in ("held", "paused") and now - self._held_since.setdefault(job, now) > HELD_SECONDS:
            if not (state == "held" and disk_was_full):
                job.complain(judge.WRONG, f"It was left {state} for no reason that the soak gave it: {reason}")
            self._resume(job, state, f"{state} after a full disk" if disk_was_full else state)

    def _resume(self, job, state, why):
        self.resumed.append(why)
        self._held_since.pop(job, None)
        job.resume(state)
