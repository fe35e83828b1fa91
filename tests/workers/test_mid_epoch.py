"""Checkpoints that are saved within an epoch, and what checkpoints say that they hold."""

import json
import time

import pytest

from gpuportal.schedulers.values import Cause
from jobs import usage
from jobs.models import Job
from tests.people import upload

END, EARLY, LATE = "000004-0001", "000004-0001-0000-00000090", "000004-0001-0000-00000120"


def folders(run):
    return [row["name"].removeprefix("checkpoint-").removesuffix(".tar") for row in run.get("checkpoints").json()]


@pytest.mark.parametrize("kind", ["keras", "loop", "lightning", "trainer"])
def test_it_is_named_by_the_epoch_under_way(run, kind):
    run.say("start", python="3")
    run.say("progress", epoch=5, epochs=9, step=121, steps=200)
    run.save(LATE, kind=kind)
    run.say("resumed", 2, name=LATE, kind=kind, epoch=4, step=120)
    run.sync()

    assert run.events("checkpoint") == ["Checkpoint saved at epoch 5, batch 120."]
    assert run.events("resume") == ["Resumed from the checkpoint of epoch 5, batch 120."]
    shown = run.person.get(f"jobs/{run.job_id}").json()
    assert (shown["checkpoint_epoch"], shown["checkpoint_step"]) == (4, 120)
    for route in ("artifacts", "checkpoints"):
        assert [(row["epoch"], row["step"]) for row in run.get(route).json()] == [(4, 120)]
    assert "Checkpoint, epoch 5, batch 120" in run.page()
    assert "<dd>epoch 5, batch 120</dd>" in run.page()
    disposition = run.get(f"artifacts/checkpoint-{LATE}.tar")["Content-Disposition"]
    assert disposition == 'attachment; filename="checkpoint-epoch-5-batch-120.tar"'


def test_the_first_epoch_has_checkpoints_too(run):
    assert run.person.get(f"jobs/{run.job_id}").json()["checkpoint_step"] is None
    run.save("000000-0001-0000-00000007")
    job = run.sync()
    assert (job.checkpoint_epoch, job.checkpoint_step) == (0, 7)
    assert "Checkpoint, epoch 1, batch 7" in run.page()


@pytest.mark.job(keep_checkpoints=2)
def test_order_and_pruning_go_by_round_then_epoch_then_batch(run):
    for name in (LATE, EARLY, END, "000003-0001-0000-00000500"):
        run.save(name)
    run.follow()
    assert folders(run) == [LATE, EARLY, END, "000003-0001-0000-00000500"]

    run.post(f"artifacts/checkpoint-{EARLY}.tar/pin", 204)
    run.save("000005-0001")
    job = run.sync()
    assert (folders(run), job.checkpoint_epoch, job.checkpoint_step) == (["000005-0001", LATE, EARLY], 5, 0)
    run.keep_house()
    assert [path.name for path in (run.folder / "keep").iterdir()] == [EARLY]


def test_one_that_nobody_announced_moves_to_another_cluster(run, monkeypatch):
    monkeypatch.setattr("workers.discovery.MOST_UNANNOUNCED", 1)
    run.save(END)
    later = "000004-0002-0000-00000120"
    run.save("000004-0003-0000-00000090", announced=False)
    run.save(later, announced=False, holds=["optimizer (Adam)"])
    run.post("pause")
    assert run.leave().state == "paused"
    assert "Paused, with its checkpoint of epoch 5, batch 120 here" in run.page()
    assert run.get("checkpoints").json()[0]["holds"] == ["optimizer (Adam)"]

    run.post("resume", cluster="practice-htcondor")
    run.submit()
    assert [path.name for path in (run.folder / "checkpoints").iterdir()] == [later]
    assert run.spec["first_start"] == 3


def test_a_new_job_starts_from_one(run):
    run.save(LATE)
    run.sync()
    new = run.person.submit(script=upload(), cluster="practice-slurm", start_from=run.job_id)
    assert new.origin_label == f"job {run.job_id}'s checkpoint of epoch 5, batch 120"

    run.job_id = new.pk
    run.submit()
    assert run.spec["origin"]["paths"] == [f"origin/{LATE}"]
    assert (run.folder / "origin" / LATE / "state").read_text() == LATE


@pytest.mark.parametrize(("name", "minutes"), [(LATE, 1), (END, 31)])
def test_an_eviction_loses_what_was_trained_after_the_saved_moment(run, name, minutes):
    now = time.time()
    Job.objects.update(created="2020-01-01T00:00Z")
    run.say("start", python="3", time=now - 3600)
    run.say("progress", epoch=5, step=0, time=now - 31 * 60)
    run.say("checkpoint", name=name, epoch=4, time=now - 60)
    run.say("interrupted", cause="signal", time=now)
    run.follow()
    assert sum(pool.lost_gpu_hours for pool in usage.report()) == pytest.approx(minutes / 60, abs=1e-4)


def test_time_left_counts_only_the_batches_that_this_start_trained(run):
    now = time.time()
    run.say("start", python="3", time=now - 100)
    run.say("resumed", name=LATE, epoch=4, time=now - 100)
    run.say("progress", epoch=5, epochs=6, step=120, steps=200, time=now - 100)
    run.say("progress", epoch=5, epochs=6, step=160, steps=200, time=now - 60)
    assert run.follow().seconds_left == pytest.approx(240)
    run.say("epoch", epoch=5, epochs=6, seconds=80)
    assert run.follow().seconds_left == pytest.approx(200)


def test_what_a_checkpoint_holds_is_bounded_and_stays_text(run):
    run.save(END, holds=["<b>model</b>", 7, "nul\0", "x" * 999, *["more"] * 99])
    run.save(EARLY, holds="no list")
    run.sync()
    early, end = (row["holds"] for row in run.get("checkpoints").json())
    assert (early, end[:3], len(end)) == ([], ["<b>model</b>", "nul\ufffd", "x" * 200], 39)
    assert "<li>&lt;b&gt;model&lt;/b&gt;</li>" in run.page()


def test_checkpoints_that_hold_the_same_share_one_list(run):
    run.checkpoint(1)
    run.sync()
    assert "What the checkpoints hold" not in run.page()

    for name in (END, LATE):
        run.save(name, announced=False, holds=["best_loss", "data order"])
        run.say("checkpoint", name=name, epoch=4)
    run.sync()
    assert "<dt>Epoch 5, batch 120 · Epoch 4</dt>" in run.page()
    assert run.page().count("best_loss") == 1
    assert json.loads(run.get("artifacts").content)[0]["holds"] == ["best_loss", "data order"]


def test_a_loop_without_metrics_or_a_known_end_has_a_plain_page(run):
    run.say("start", python="3")
    run.say("epoch", epoch=1, epochs=5, seconds=10, metrics={})
    run.say("progress", epoch=7, epochs=None, step=None, steps=None, metrics={})
    run.say("epoch", epoch=7, epochs=None, position=7, seconds=2, metrics={})
    assert run.follow().seconds_left is None
    assert "<strong>Epoch 7</strong>" in run.page()
    assert "<progress" not in run.page()

    run.finish()
    run.leave(Cause.EXITED)
    page = run.page()
    assert run.job.state == "succeeded"
    assert "None" not in page
    assert "early" not in page
