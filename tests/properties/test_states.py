"""Owners, staff, workers and a scheduler act in any order, and the rules of docs/interruptions.md still hold.

The operations, the workers' steps and the job folders are the real ones. The scheduler is a model, so that it can do
anything at any moment. The contract suite shows that real ones answer as it does.
"""

import hashlib
import itertools
import json
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from clusters import leases
from clusters.models import Account, Cluster
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.values import Absent, Cause, Handle, Phase, Status
from jobs import admission
from jobs.models import Artifact, Event, Job, Submission, Sweep
from jobs.states import FINISHED, MOVES, IllegalMove, State
from jobs.transitions import locked, move
from tests.properties.inputs import fewer
from workers import control, delivery, following, statuses, submitting, transfers, verification
from workers.link import Address, Link

MOST_JOBS = 5
MODEL = b"weights"
AT_REST = {*FINISHED, State.PAUSED, State.HELD}
# The states that an action may be taken in. It can still be refused there, as when a cancellation is under way.
ALLOWED = {
    "cancel": {*State} - FINISHED,
    "pause": {State.WAITING, State.SUBMITTING, State.QUEUED, State.RUNNING, State.HELD, State.SYNCING},
    "resume": {State.PAUSED, State.HELD, State.FAILED},
    "interrupt": {State.RUNNING},
    "abandon": {*State} - FINISHED,
}
IN_BULK = {("waiting", "paused"), ("waiting", "cancelled"), ("paused", "cancelled"), ("paused", "waiting")}
NEWS = [
    *(("start",), ("checkpoint",), ("requeue",), ("forget",)),
    *(("finish", how) for how in ("well", "well", "badly", "with a corrupt model", "with no result")),
    *(("hold", cause) for cause in (Cause.MEMORY, Cause.TIME, Cause.OTHER)),
    *(("end", cause) for cause in (Cause.EVICTED, Cause.MEMORY, Cause.CANCELLED, Cause.FAULT)),
]
STEPS = ("send", "control", "follow", "query", "transfer")
picks = st.integers(0, MOST_JOBS - 1)
rounds = st.sampled_from([1, 0, 2])


def checksum(data):
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


@dataclass
class Queued:
    """A scheduler's job, which writes its folder as a runner would."""

    job_id: int
    handle: Handle
    status: Status
    starts: int
    saves: int = 0
    has_succeeded: bool = False

    @property
    def is_live(self):
        return self.status.phase not in (Phase.ENDED, Phase.MISSING)

    def start(self):
        if self.status.phase is Phase.QUEUED:
            self.status, self.starts = Status(Phase.RUNNING), self.starts + 1
            self._say("start", python="3.11")

    def checkpoint(self):
        self.start()
        if self.status.phase is Phase.RUNNING:
            self.saves += 1
            name, files = f"{self.saves:06d}-{self.starts:04d}", [{"path": "weights", **checksum(MODEL)}]
            self._write(f"checkpoints/{name}/weights", MODEL)
            self._write(f"checkpoints/{name}/manifest.json", {"format": 1, "epoch": self.saves, "files": files})
            self._say("checkpoint", name=name, epoch=self.saves, size=len(MODEL))

    def finish(self, how):
        self.start()
        if self.status.phase is Phase.RUNNING:
            code, start = int(how == "badly"), f"starts/{self.starts:04d}"
            if how != "with no result":
                self._write(f"{start}/model.tar.gz", MODEL if how == "well" else MODEL.upper())
                self._write(f"{start}/result.json", {"format": 1, "exit_code": code, "model": checksum(MODEL)})
            self.status, self.has_succeeded = Status(Phase.ENDED, Cause.EXITED, exit_code=code), how == "well"

    def requeue(self):
        self.status = Status(Phase.QUEUED)

    def hold(self, cause):
        self.status = Status(Phase.HELD, cause, "by policy")

    def end(self, cause):
        self.status = Status(Phase.ENDED, cause)

    def forget(self):
        self.status = Status(Phase.MISSING)

    def _say(self, kind, **fields):
        self._write(f"starts/{self.starts:04d}/journal-0.jsonl", {"event": kind, "time": time.time(), **fields})

    def _write(self, name, data):
        path = Path(self.handle.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(data if isinstance(data, bytes) else json.dumps(data).encode() + b"\n")


class Scheduler:
    """`answer` is what becomes of the next submits."""

    access = "shared"

    def __init__(self):
        self.jobs, self.answer = {}, "taken"

    def live(self):
        return [job for job in self.jobs.values() if job.is_live]

    def stage(self, request, files, private):
        Path(request.folder).mkdir(parents=True, exist_ok=True)
        Path(request.folder, "spec.json").write_bytes(files["spec.json"])

    def submit(self, requests):
        return [self._submit(request) for request in requests]

    def _submit(self, request):
        submission = Submission.objects.get(token=request.token)
        assert submission.attempted and submission.admitted
        assert request.token not in self.jobs, "A submission was made twice."
        assert submission.job_id not in [job.job_id for job in self.live()], "A job is with its scheduler twice."
        assert not submission.job.cancel_requested, "A cancelled job was submitted."
        if self.answer in ("refused", "lost"):
            return Refused("No.") if self.answer == "refused" else Unreachable("No answer.")
        handle = Handle(request.token, request.folder, str(len(self.jobs) + 1))
        self.jobs[request.token] = Queued(submission.job_id, handle, Status(Phase.QUEUED), submission.first_start - 1)
        return handle if self.answer == "taken" else Unreachable("No answer.")

    def find(self, request):
        return self.jobs[request.token].handle if request.token in self.jobs else Absent(None)

    def query(self, handles):
        return {handle.token: self.jobs[handle.token].status for handle in handles}

    def cancel(self, handles):
        for job in self.live():
            if job.handle in handles:
                job.end(Cause.CANCELLED)

    withdraw = cancel

    def interrupt(self, handle, hard):
        if self.jobs[handle.token].is_live:
            self.jobs[handle.token].requeue()


def rows():
    return [list(model.objects.order_by("pk").values()) for model in (Job, Submission, Event, Artifact)]


class Portal(RuleBasedStateMachine):
    def __init__(self, owner, staff, reached):
        super().__init__()
        self.owner, self.staff, self.reached = owner, staff, reached
        self.savepoint = transaction.savepoint()
        account = Account.objects.get(cluster__name="practice-slurm")
        self.link = Link(leases.acquire(account.pk), Address.of(account))
        self.scheduler = self.link.scheduler = Scheduler()
        self.finished, self.cancelled = {}, set()

    @initialize(is_sweep=st.booleans(), news=st.lists(st.sampled_from(NEWS), min_size=1, max_size=2), then=rounds)
    def begin(self, is_sweep, news, then):
        """With news at once, or few runs would get to a job that is held or has failed."""
        self.submit(is_sweep, 0)
        self.cluster_acts(0, news, then)

    @rule(is_sweep=st.booleans(), then=rounds)
    def submit(self, is_sweep, then):
        if Job.objects.count() + 3 <= MOST_JOBS:
            fields = {"route": "sweeps", "grid": "--seed 1..3", "at_once": 1} if is_sweep else {}
            assert self.owner.send(cluster="practice-slurm", **fields).status_code == 201
        self.work(then)

    @rule(pick=picks, action=st.sampled_from([*ALLOWED]), then=rounds)
    def owner_acts(self, pick, action, then):
        job = self._job(pick)
        self._act(job, action, self.owner, f"jobs/{job.pk}/{action}")
        self.work(then)

    @rule(pick=picks, then=rounds)
    def owner_resumes_what_has_stopped(self, pick, then):
        job = self._job(pick, state__in=ALLOWED["resume"])
        self._act(job, "resume", self.owner, f"jobs/{job.pk}/resume")
        self.work(then)

    @rule(pick=picks, action=st.sampled_from(["pause", "cancel"]), then=rounds)
    def staff_act(self, pick, action, then):
        job = self._job(pick)
        self._act(job, action, self.staff, f"usage/attention/{action}", job=job.pk, reason="Maintenance")
        self.work(then)

    @rule(action=st.sampled_from(["pause", "resume", "resume failed", "cancel"]), by_staff=st.booleans(), then=rounds)
    def sweep_is_moved(self, action, by_staff, then):
        if sweep := Sweep.objects.first():
            person, fields = self.owner, {"failed": "true"} if action == "resume failed" else {}
            if by_staff and action in ("pause", "cancel"):
                person, fields = self.staff, {"reason": "Maintenance"}
            if self._post(person, f"sweeps/{sweep.pk}/{action.split()[0]}", fields) and action == "resume failed":
                self._may_go_on(sweep.jobs.values_list("pk", flat=True))
        self.work(then)

    @rule(pick=picks, state=st.sampled_from(State))
    def a_move_that_is_not_in_the_table_changes_nothing(self, pick, state):
        job, before = self._job(pick), rows()
        if state not in MOVES[job.state]:
            with pytest.raises(IllegalMove), locked(job.pk) as job:
                move(job, state, "Never.")
            assert rows() == before

    @rule(pick=picks, news=st.lists(st.sampled_from(NEWS), min_size=1, max_size=2), then=rounds)
    def cluster_acts(self, pick, news, then):
        if not self.scheduler.live():
            self.step("send")
        for name, *details in news:
            if live := self.scheduler.live():
                getattr(live[pick % len(live)], name)(*details)
        self.work(then)

    @rule(answer=st.sampled_from(["refused", "lost", "taken, but the answer is lost"]))
    def a_submit_goes_wrong(self, answer):
        self.scheduler.answer = answer
        self.step("send")
        self.scheduler.answer = "taken"

    @rule(name=st.sampled_from(STEPS))
    def step(self, name):
        link = self.link
        for model in (Submission, Artifact):  # instead of waiting for their next tries
            model.objects.update(due=timezone.now())
        if name == "send":
            admission.admit_due()
            for submission in delivery.due(link):
                delivery.deliver(link, submission.pk)
            try:
                submitting.submit_due(link)
            except Unreachable:
                assert self.scheduler.answer != "taken"
        elif name == "control":
            control.send_due(link)
        elif name == "follow":
            following.follow(link, link.listed())
        elif name == "query":
            statuses.query(link, link.listed())
        else:
            for artifact_id in transfers.due(link):
                transfers.fetch(link, artifact_id)
                verification.verify(artifact_id)

    def work(self, count):
        for name in STEPS * count:
            self.step(name)

    @invariant()
    def each_move_is_legal_and_has_its_event(self):
        for job in Job.objects.all():
            moves = [Event(state=State.SUBMITTING), *job.events.filter(kind=Event.Kind.STATE).order_by("pk")]
            assert moves[-1].state == job.state
            for before, after in itertools.pairwise(moves):
                is_bulk = "with its sweep" in after.text and (before.state, after.state) in IN_BULK
                assert is_bulk or after.state in MOVES[before.state]
                assert is_bulk or after.state not in (*FINISHED, State.PAUSED) or before.state == State.SYNCING

    @invariant()
    def an_end_is_final(self):
        for job in Job.objects.all():
            assert self.finished.get(job.pk, job.state) == job.state
            assert (job.finished is not None) == job.is_finished
            if job.is_finished:
                self.finished[job.pk] = job.state
                assert job.pk not in self.cancelled or job.state == State.CANCELLED

    @invariant()
    def a_job_has_one_open_submission(self):
        sent = list(Submission.objects.filter(closed=False, attempted=True).values_list("job", flat=True))
        assert len(sent) == len(set(sent))
        watched = set(Submission.objects.filter(closed=False).values_list("token", flat=True))
        assert {job.handle.token for job in self.scheduler.live()} <= watched

    @invariant()
    def success_takes_a_result_and_a_whole_model(self):
        for job in Job.objects.filter(state=State.SUCCEEDED):
            assert any(each.has_succeeded for each in self.scheduler.jobs.values() if each.job_id == job.pk)
            assert self.owner.get(f"jobs/{job.pk}/artifacts/model.tar.gz").getvalue() == MODEL

    @rule()
    def every_job_comes_to_rest_on_a_sound_cluster(self):
        self._until(lambda: not Job.objects.exclude(state__in=AT_REST).exclude(self._behind_a_hold()).exists(), True)

    def teardown(self):
        try:
            self.reached.update(Event.objects.values_list("state", flat=True))
            for job in Job.objects.exclude(state__in=FINISHED):
                self._act(job, "cancel", self.owner, f"jobs/{job.pk}/cancel")
            unfinished, still_open = Job.objects.exclude(state__in=FINISHED), Submission.objects.filter(closed=False)
            self._until(lambda: not (unfinished.exists() or still_open.exists() or self.scheduler.live()), False)
            self.each_move_is_legal_and_has_its_event()
            self.an_end_is_final()
        finally:
            self.link.close()
            transaction.savepoint_rollback(self.savepoint)

    def _behind_a_hold(self):
        """A held job keeps its place in its sweep until its owner decides."""
        return Q(state=State.WAITING, sweep__in=Job.objects.filter(state=State.HELD).values("sweep"))

    def _until(self, is_done, jobs_finish):
        for _ in range(6 * MOST_JOBS):
            if is_done():
                return
            for job in self.scheduler.live() if jobs_finish else ():
                job.finish("well")
            self.work(1)
        pytest.fail(f"These do not come to rest: {list(Job.objects.values_list('pk', 'state', 'reason'))}")

    def _job(self, pick, **preferred):
        jobs = list(Job.objects.filter(**preferred).order_by("pk") or Job.objects.order_by("pk"))
        return jobs[pick % len(jobs)]

    def _act(self, job, action, person, route, /, **fields):
        if self._post(person, route, fields):
            assert job.state in ALLOWED[action]
            if action == "cancel":
                self.cancelled.add(job.pk)
            elif action == "resume":
                self._may_go_on([job.pk])
        elif action == "resume":
            assert job.state not in (State.PAUSED, State.FAILED), "It must be possible to resume it."

    def _may_go_on(self, job_ids):
        self.finished = {pk: end for pk, end in self.finished.items() if pk not in job_ids or end != State.FAILED}

    def _post(self, person, route, fields):
        """Whether it was done. The API answers an IllegalMove with 409."""
        before = rows()
        response = person.api.post(f"/api/v1/{route}", fields)
        assert response.status_code in (202, 409), response.content
        assert response.status_code == 202 or rows() == before
        return response.status_code == 202


@pytest.fixture
def django(registered, settings):
    settings.RESULT_SETTLE_SECONDS = settings.MISSING_SECONDS = 0
    Cluster.objects.update(transport="local")
    return settings


@pytest.mark.parametrize(
    ("how", "is_cancelled", "end"),
    [("well", False, "succeeded"), ("well", True, "cancelled"), ("with a corrupt model", False, "failed")],
)
def test_the_endings_that_a_few_random_runs_can_miss(alice, staff, django, how, is_cancelled, end):
    portal = Portal(alice, staff, set())
    portal.begin(False, [("finish", how)], then=0)
    if is_cancelled:
        portal.owner_acts(0, "cancel", then=0)

    portal.every_job_comes_to_rest_on_a_sound_cluster()

    portal.success_takes_a_result_and_a_whole_model()
    portal.an_end_is_final()
    assert Job.objects.get().state == end
    portal.teardown()


def test_any_order_of_actions_and_news_keeps_the_rules(alice, staff, django, tmp_path, caplog):
    homes = (tmp_path / f"home-{number}" for number in itertools.count())

    reached = set()

    def fresh():
        django.HOME = next(homes)  # a rollback frees the jobs' numbers, and leaves their files
        django.MEDIA_ROOT = django.HOME / "artifacts"
        return Portal(alice, staff, reached)

    run_state_machine_as_test(fresh, settings=settings(fewer(7), stateful_step_count=16))

    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
    assert reached >= {*State} or settings.default.max_examples < 500
