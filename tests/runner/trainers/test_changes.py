"""Scripts that keep state where the framework's own checkpoints do not look, or that change it as they train."""

import pytest

from tests.runner.trainers.runs import job_of, kill, levels, plain_results, results, resumed, warn

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(900)]


def assert_exact(job, starts):
    assert starts[-1].status == 0, starts[-1].story
    assert results(starts[-1].log) == plain_results(job)
    assert [(start.notices, levels(start)) for start in starts] == [([], ["exact"])] * len(starts)


def test_a_fit_goes_on_with_what_it_has_changed(make_job):
    names = ("warmup", "hparams", "settings", "group", "replace")
    job = job_of(make_job, "lightning_changes.py", *names)

    starts = [*(warn(job, f"{name} 2.1") for name in names), job.run()]

    assert_exact(job, starts)
    assert list(map(resumed, starts[1:])) == [[(2, 2)]] * len(names)


def test_a_pruned_model_is_unprotected_and_does_not_fail_its_resume(make_job):
    job = job_of(make_job, "lightning_changes.py", "prune")

    first = warn(job, "prune 2.1")
    last = job.run()

    assert results(last.log) == plain_results(job), last.story
    assert levels(first) == ["exact", "none"]
    assert "net.0.weight_orig" in first.events("protection")[-1]["reason"]


def test_a_trainer_goes_on_with_what_it_has_changed(make_job):
    names = ("masks", "counter", "settings", "half")
    job = job_of(make_job, "trainer_changes.py", *names)

    starts = [kill(job, "masks 7", 1), *(warn(job, f"{name} 14") for name in names), job.run()]

    assert_exact(job, starts)
    assert list(map(resumed, starts[1:])) == [[(1, 0)], *[[(2, 3)]] * len(names)]


def test_a_corrected_trainer_makes_its_own_checkpoints(make_job):
    job = job_of(make_job, "trainer_changes.py", "plain", code="first")
    warn(job, "plain 8")
    job.change_spec(code="second")

    last = job.run(EPOCHS="4")

    assert resumed(last) == [(1, 3)], last.story
    assert "plain/checkpoint-24/trainer_state.json" in last.model_files()
