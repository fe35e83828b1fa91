"""A script with Hugging Face's Trainer that is interrupted ends as it does under plain Python."""

import pytest

from tests.runner.trainers.runs import job_of, kill, levels, plain_results, results, resumed, warn

pytestmark = pytest.mark.slow


def test_a_warned_call_goes_on_at_its_batch_after_a_finished_one(make_job):
    job = job_of(make_job, "trainer_runs.py", "stop", "plain", checkpoint_epochs=2)

    first = warn(job, "plain 31", everything=True)
    last = job.run()

    assert (first.notices, last.notices) == ([], []), last.story
    assert resumed(last) == [(2, 8)]
    assert "at stop" not in last.log and "at plain 31" not in last.log
    assert results(last.log) == plain_results(job)
    assert [(each["level"], each["method"]) for each in first.events("protection")] == [("exact", "trainer")]
    checkpoint = first.events("checkpoint")[-1]
    assert checkpoint["kind"] == "trainer"
    assert {"model (Model): weights", "optimizer (AdamW)", "EarlyStoppingCallback"} <= set(checkpoint["holds"])
    (epoch,) = last.events("epoch")
    assert (epoch["epoch"], epoch["epochs"], epoch["position"]) == (3, 3, 6)
    assert {"loss", "eval_loss"} <= set(epoch["metrics"])


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "steps", [{"accumulate": (3, 4), "workers": (13, 30)}, {"persistent": (13, 30), "stream": (7, 14)}], ids=str
)
def test_each_kind_of_call_survives_a_kill_and_a_warning(make_job, steps):
    job = job_of(make_job, "trainer_runs.py", *steps)
    starts = []

    for number, (name, (killed, warned)) in enumerate(steps.items()):
        starts.append(kill(job, f"{name} {killed}", 3 * number + 1))
        starts.append(warn(job, f"{name} {warned}"))
        assert resumed(starts[-1]) == [(1, 0)], starts[-1].story
        assert starts[-1].events("checkpoint")[-1]["step"]
    starts.append(job.run())

    assert [(start.notices, levels(start)) for start in starts] == [([], ["exact"])] * len(starts)
    assert results(starts[-1].log) == plain_results(job)
