import itertools
import os
import re
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from clusters import leases
from clusters.models import Cluster
from gpuportal.schedulers.values import Growth, Phase, Status
from jobs import actions, series, usage
from jobs.models import Job, Submission
from workers import following


def test_progress_and_time_left(run):
    run.say("start", node="n1", pool="normal", gpus=["NVIDIA A100"], python="3.9.1")
    run.say("packages", packages={"keras": "3.1"})
    run.say("epoch", epoch=1, epochs=10, position=1, seconds=60, metrics={"loss": 2.5})
    run.say("progress", epoch=2, epochs=10, step=50, steps=100, metrics={"loss": 2.0})
    job = run.follow()
    assert (job.state, job.epoch, job.epochs, job.metrics, job.seconds_left) == ("running", 2, 10, {"loss": 2.0}, 510)


def test_the_page_shows_what_ran(run, alice):
    run.say("start", node="n1", pool="normal", gpus=["NVIDIA A100"], python="3.9.1")
    run.say("packages", packages={"keras": "3.1"})
    page = alice.page(run.follow().get_absolute_url())
    for fact in ("NVIDIA A100", "keras==3.1", "Python 3.9.1", run.job.code_hash, str(run.job.seed), str(run.folder)):
        assert fact in page


def test_half_a_line_waits_for_its_other_half(run):
    run.write("starts/0001/journal-0.jsonl", b'{"event": "progress", "ep')
    assert run.follow().epoch is None
    run.write("starts/0001/journal-0.jsonl", b'och": 4}\n')
    assert run.follow().epoch == 4


def test_a_resumed_job_has_one_log_and_one_history(run):
    for start, epochs in ((1, (1, 2, 3)), (2, (3, 4))):
        run.say("start", start, node=f"n{start}")
        for epoch in epochs:
            run.say("progress", start, epoch=epoch)
            run.say("epoch", start, epoch=epoch, position=epoch, metrics={"loss": start})
        run.print(b"from %d" % start, start)
    job = run.follow()
    assert series.read(job) == {"loss": [(1, 1), (2, 1), (3, 2), (4, 2)]}
    assert run.log == b"from 1\n--- start 2 on n2 ---\nfrom 2"
    assert (job.start_count, run.events("eviction")) == (2, ["Start 1 was evicted in epoch 3."])

    run.say("progress", 1, epoch=99)  # the node that was given up for lost
    assert run.follow().epoch == 4


def test_a_log_larger_than_a_round_trip_arrives_whole_and_before_the_end(run):
    first, second = b"a" * 9_000_000 + b"\n", b"b" * 100
    run.say("start")
    run.print(first)
    run.say("start", 2)
    run.print(second, 2)
    run.finish(2, exit_code=1, model=None)
    assert run.follow().state == "failed"
    assert run.log == first + b"--- start 2 ---\n" + second


def test_a_log_past_the_limit_is_cut_and_says_so(run, settings):
    settings.MAX_LOG_BYTES = 10
    for _ in range(2):
        run.print(b"x" * 100)
        run.follow()
    run.finish()
    assert run.sync().state == "succeeded"
    assert run.log == b"x" * 10 + b"\n--- The portal keeps 10 bytes of a log. The rest is in the job folder ---\n"


def test_no_journal_can_break_the_portal(run, alice):
    odd = [None, True, -1, 1e308, float("nan"), 10**400, "\0\ud800<b>" * 999, [[]], {"\0": {"a": 1}, "x": 1e999}]
    names = "time node pool gpus python packages epoch epochs step steps metrics position seconds name size text"
    kinds = ("start", "packages", "progress", "epoch", "checkpoint", "resumed", "notice", "interrupted", "new", 7)
    for (start, value), kind, sound in itertools.product(enumerate(odd, 1), kinds, ({}, {"epoch": 1, "epochs": 2})):
        run.say(kind, start, **dict.fromkeys(names.split(), value) | sound)
    run.write("starts/0009/journal-0.jsonl", b"\xff\n[1]\n" + b"[" * 5_000_000 + b"\n")
    run.say("progress", 9, epoch=5)
    job = run.follow()
    assert (job.epoch, job.start_count) == (5, 9)
    assert "Epoch 5" in alice.page(job.get_absolute_url())
    for route in ("", "/metrics", "/starts", "/events"):
        assert b"NaN" not in alice.get(f"jobs/{job.pk}{route}").content


def test_an_idle_tick_writes_nothing(run):
    run.say("start")
    run.write("starts/0001/journal-0.jsonl", b'{"half')
    run.follow()
    with CaptureQueriesContext(connection) as captured:
        run.follow()
        run.hear(Status(Phase.RUNNING, node="n1"))
    assert {query["sql"].split()[0] for query in captured} == {"SELECT"}


def test_a_worker_without_its_lease_stores_nothing(run):
    run.print(b"text")
    leases.revoke_all()
    with pytest.raises(leases.LeaseLost):
        run.follow()
    assert run.log == b""


def test_gpu_hours_outlive_their_job_and_are_lost_between_a_save_and_an_eviction(run):
    began = time.time() - 10 * 3600
    Job.objects.update(created=F("created") - timedelta(hours=11))
    run.say("start", time=began, pool="normal")
    run.say("checkpoint", time=began + 2 * 3600, name="000001-0001", epoch=1, position=1)
    run.say("interrupted", time=began + 3 * 3600)
    run.say("start", 2, time=began + 4 * 3600, pool="normal")
    run.finish(2, time=began + 8 * 3600)
    actions.delete(run.sync().pk)
    hours = {row.pool.name: (row.gpu_hours, row.lost_gpu_hours) for row in usage.report() if row.gpu_hours}
    assert hours == {"normal": pytest.approx((7, 1))}


def test_a_wrong_clock_makes_no_gpu_hours(run):
    run.say("start", time=1, pool="normal")
    run.finish(time=8e9)
    run.follow()
    assert 0 < sum(row.gpu_hours for row in usage.report()) < 0.1


def test_a_backlog_is_taken_in_parts(run):
    for epoch in range(1, 5001):
        run.say("epoch", epoch=epoch, metrics={"loss": 1})
    assert following.follow(run.link, Submission.objects.all())
    assert 0 < run.job.epoch < 5000
    assert len(series.read(run.follow())["loss"]) == 5000


def test_an_endless_journal_is_given_up(run):
    run.say("start")
    os.truncate(run.folder / "starts/0001/journal-0.jsonl", 2**40)
    run.print(b"text")
    run.finish()
    assert (run.sync().state, run.log) == ("succeeded", b"text")
    assert "journal has grown past 1 GB" in run.events("notice")[0]


def test_a_file_that_gives_no_data_is_not_asked_for_again_at_once(run):
    run.link.folders.follow = lambda offsets: {str(run.folder): [Growth("starts/0001/log-0.txt", 0, 9, b"")]}
    assert not following.follow(run.link, Submission.objects.all())


def test_many_checkpoints_do_not_hide_an_eviction(run, alice):
    run.say("start")
    run.say("checkpoint", name="1-1", epoch=1)
    run.say("notice", text="In between.")
    run.say("checkpoint", name="2-1", epoch=2)
    run.say("checkpoint", name="3-1", epoch=3)
    run.say("interrupted")
    for epoch in range(4, 104):
        run.say("checkpoint", 2, name=f"{epoch}-2", epoch=epoch, position=epoch)
    address = run.follow().get_absolute_url()
    page = alice.page(address)
    assert re.findall("<span>([^<]+)</span> <time", page)[2:] == [
        "Checkpoint saved at epoch 1.",
        "In between.",
        "Checkpoint saved at epoch 3, and 1 before it.",
        "Start 1 was evicted.",
        "Checkpoint saved at epoch 103, and 99 before it.",
    ]
    assert "Show every event" in page
    assert alice.page(f"{address}?all").count("Checkpoint saved") == 103


@pytest.mark.parametrize(("reported", "recorded"), [("CHTC", "normal"), ("preempt", "preempt")])
def test_a_pool_name_that_is_a_whole_sites_does_not_replace_the_jobs_pool(run, reported, recorded):
    Cluster.objects.update(scheduler="htcondor")
    run.say("start", pool=reported)
    run.follow()
    assert run.job.starts.get().pool == recorded
