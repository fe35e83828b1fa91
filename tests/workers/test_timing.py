"""What starts are charged: the scheduler's times, and the telemetry's idle seconds."""

import time
from datetime import timedelta

import pytest
from django.db.models import F
from pytest import approx

from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.values import Allocation, Cause, Phase, Status
from jobs import actions, usage
from jobs.hours.spans import Span
from jobs.models import Job, Start, Submission
from workers import timing

BEGAN = int(time.time()) - 10_000


@pytest.fixture(autouse=True)
def earlier(run):
    for model in (Job, Submission):
        model.objects.update(created=F("created") - timedelta(days=1))


def tell(run, *spans):
    """Times are in seconds from BEGAN."""
    found = [Allocation(BEGAN + began, ended and BEGAN + ended, "n1", "preempt") for began, ended in spans]
    run.link.scheduler.allocations = lambda handles: {handle.token: found for handle in handles}
    timing.read_due(run.link)


def seconds():
    hours = usage.report_over(Span.last())[1]
    return [round(3600 * each) for each in (hours.total, hours.lost, hours.saved)]


@pytest.mark.parametrize("ahead", [0, 45, -45])
def test_starts_get_the_schedulers_times_and_one_that_never_wrote_counts(run, ahead):
    node = BEGAN + ahead
    run.say("start", time=node + 30)
    run.say("checkpoint", time=BEGAN + 600, name="000001-0001", epoch=1, position=1)
    run.say("start", 3, time=node + 2030)
    run.finish(3, time=node + 2900)
    run.say("notice", 3, time=node + 2900, text="Done.")
    run.sync()
    tell(run, (0, 1000), (1500, 1600), (2000, None))
    run.hear(Status(Phase.ENDED, Cause.EXITED, exit_code=0))
    tell(run, (0, 1000), (1500, 1600), (2000, 3000))

    assert seconds() == [2100, 500, 600]
    assert (run.job.start_count, len(run.get("starts").json())) == (2, 2)
    assert Start.objects.values_list("pool", "node").get(job=None) == ("preempt", "n1")
    assert not timing.due(run.link).exists()
    actions.delete(run.job_id)
    assert seconds() == [2100, 500, 600]


def test_a_start_counts_before_its_first_word_and_only_once_after_it(run):
    run.hear(Status(Phase.RUNNING))
    tell(run, (0, None))
    assert seconds()[0] == approx(time.time() - BEGAN, abs=2)
    run.say("start", time=BEGAN + 9000)
    run.follow()
    assert Start.objects.count() == 1
    tell(run, (0, None))
    assert seconds() == approx([time.time() - BEGAN, 0, 0], abs=2)


def test_a_journal_that_comes_late_replaces_the_unheard_start(run):
    run.hear(Status(Phase.RUNNING))
    tell(run, (0, 100))
    assert seconds() == [100, 100, 0]
    run.say("start", time=BEGAN + 5)
    run.finish(time=BEGAN + 95)
    run.follow()
    tell(run, (0, 100))
    assert seconds() == [100, 0, 0]


def test_the_runners_times_stand_where_the_scheduler_tells_none(run):
    for start, began in ((1, 0), (2, 1000)):
        run.say("start", start, time=BEGAN + began + 10)
        run.say("interrupted", start, time=BEGAN + began + 110)
    run.follow()

    def fail(handles):
        raise Unreachable("down")

    run.link.scheduler.allocations = fail
    timing.read_due(run.link)
    assert seconds()[0] == 200
    assert run.sent.times_due is not None
    run.hear(Status(Phase.ENDED, Cause.CANCELLED))
    tell(run, (-(10**7), 5), (1000, 1150))
    assert seconds()[0] == 250


@pytest.mark.job(gpus=2, nodes=2)
def test_idle_seconds_come_from_each_gpu_of_each_node(run):
    def sample(moment, node, *gpus):
        run.say("sample", time=BEGAN + moment, node=node, seconds=100, gpus=list(gpus) or None)

    run.say("start", time=BEGAN, nodes=["n1", "n2"])
    sample(100, "n1", {"utilisation": 90}, {"utilisation": 0})
    sample(100, "n2", {"utilisation": 90, "ours": False}, {"utilisation": None})
    sample(200, "n1")
    run.say("checkpoint", time=BEGAN + 200, name="000001-0001", epoch=1, position=1)
    sample(300, "n1", {"utilisation": 0}, {"utilisation": 0})
    run.say("interrupted", time=BEGAN + 300)
    run.follow()
    hours = usage.report_over(Span.last())[1]
    figures = (hours.total, hours.useful, hours.idle, hours.lost, hours.unmeasured)
    assert [3600 * each for each in figures] == approx([1200, 600, 200, 400, 500])
