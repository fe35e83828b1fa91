"""One run: inject the plan while the users work, let every job end, and gather the evidence."""

import collections
import contextlib
import itertools
import math
import random
import threading
import time
import traceback

from tests.soak import judge, plan, records
from tests.soak.crowd import Crowd, Missed
from tests.soak.rig import PortalDown, until

AT_ONCE = 8
GAP_SECONDS = 1.5
TRIES = 15  # of one entry of the plan, before another takes its place
STALL_SECONDS = 400  # with no fault taking effect


class Soak:
    def __init__(self, rig, options):
        self.rig = rig
        self.options = options
        self.crowd = Crowd(rig, options.seed, options.jobs)
        self.began = time.time()
        self.hits = []
        self.misses = collections.Counter()
        self.errors = []  # the soak could not do its work
        self._order = plan.draw(options.seed, options.kinds)
        self._pending = collections.deque((kind, 1) for kind in itertools.islice(self._order, options.faults))
        self.planned = {kind.name for kind, _ in self._pending}
        self._striking = {}
        self._injecting = True
        self._over = threading.Event()

    def run(self):
        users = [self._spawn(self._repeat, step, 1) for step in (self.crowd.tend, self._audit)]
        users.append(self._spawn(self._repeat, self._turn_over, 0.3))
        self._inject()
        until(lambda: self.errors or self.crowd.all_submitted(), 300)
        self._injecting = False
        self.say("Letting the jobs finish")
        until(lambda: self.errors or self._wind_down(), self.options.deadline, 0.5)
        self._over.set()
        for thread in users:
            thread.join(10)
        with self._noting_errors():
            self._gather()

    def say(self, text):
        print(f"{time.time() - self.began:6.1f} s  {text}", flush=True)

    def _inject(self):
        for number in itertools.count():
            self._striking = {thread: kind for thread, kind in self._striking.items() if thread.is_alive()}
            if time.time() - (self.hits[-1].ended if self.hits else self.began) > STALL_SECONDS:
                self.errors.append(f"No fault took effect for {STALL_SECONDS} s.")
            if not self._pending and len(self._striking) < 2 and self._jobs_are_unhit():
                self._pending.append((next(self._order), 1))
            if self.errors or not (self._pending or self._striking):
                return
            busy = {kind.lane for kind in self._striking.values()} - {None}
            ready = next((entry for entry in list(self._pending) if entry[0].lane not in busy), None)
            if ready and len(self._striking) < AT_ONCE and any(job.last_step() for job in self.crowd.jobs):
                self._pending.remove(ready)
                chance = random.Random(f"{self.options.seed} {ready[0].name} {number}")
                self._striking[self._spawn(self._strike, *ready, chance)] = ready[0]
                time.sleep(GAP_SECONDS - 0.2)
            time.sleep(0.2)

    def _jobs_are_unhit(self):
        return not self.crowd.enough_hit() and not all(kind.wide for kind in self.options.kinds)

    def _strike(self, kind, tries, chance):
        began = time.time()
        try:
            jobs = kind.strike(self.crowd, chance)
        except Missed as why:
            self.misses[kind.name] += 1
            self.say(f"      ({kind.name} missed: {why})")
            # One that is hard to aim must not hold up the end once its kind has been seen to work.
            spent = tries >= (2 if any(hit.kind == kind.name for hit in self.hits) else TRIES)
            self._pending.insert(5, (next(self._order), 1) if spent else (kind, tries + 1))
            return
        self.hits.append(hit := judge.Hit(kind.name, began, time.time()))
        if kind.wide:
            self.crowd.wide_hits.append(judge.Hit(kind.name, began, hit.ended, aimed=False))
        for job in jobs:
            job.story.hits.append(hit)
        self.say(f"{len(self.hits):4}  {kind.name}" + "".join(f", job {job.story.id}" for job in jobs))

    def _turn_over(self):
        if self._injecting:
            self.crowd.turn_over(len(self.hits) / self.options.faults)

    def _audit(self):
        for job in list(self.crowd.jobs):
            if job.story.id and not job.story.first_end and not self._over.wait(0.3):
                job.audit()

    def _wind_down(self):
        for job in self.crowd.active():
            job.retire()
        return self.crowd.all_ended()

    def _gather(self):
        found = None

        def drained():
            nonlocal found
            found = records.read(self.rig)
            return found is not None and all(record.ended < math.inf for record in found)

        # A shadow that has lost its starter sits out the job's lease, 40 s here, before a removed job leaves the queue.
        until(drained, 90 if self.crowd.all_ended() else 0, 1)
        if found is None:
            self.errors.append("The schedulers' records could not be read.")
        for job in self.crowd.jobs:
            story = job.story
            story.ledger = job.ledger()
            story.records = [record for record in found or () if record.job_id == story.id]
            began = min((record.submitted for record in story.records), default=0)
            ended = story.rests[-1][1] if story.first_end else math.inf
            story.hits += [hit for hit in self.crowd.wide_hits if hit.ended > began and hit.began < ended]
            # Otherwise records that had gone missing would pass for a clean sheet.
            ran_as = {(line["scheduler"], line["id"]) for line in story.ledger}
            if found and (unlisted := ran_as - {(record.scheduler, record.id) for record in story.records}):
                self.errors.append(f"The schedulers have no record of {unlisted}, in which job {story.id} ran.")
        for job in self.crowd.jobs:
            job.gather()

    def _repeat(self, step, pause):
        while not self._over.wait(pause):
            step()

    def _spawn(self, function, *arguments):
        def guarded():
            with self._noting_errors():
                function(*arguments)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    @contextlib.contextmanager
    def _noting_errors(self):
        try:
            yield
        except PortalDown as error:
            self.errors.append(str(error))
        except Exception:
            self.errors.append(traceback.format_exc())
