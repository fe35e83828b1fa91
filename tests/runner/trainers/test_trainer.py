"""A script with Hugging Face's Trainer that is interrupted ends as it does under plain Python."""

import pytest

from tests.runner.trainers.runs import job_of, kill, levels, plain_results, results, resumed, warn

pytestmark = [pytest.mark.slow, pytest.mark.full]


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


@pytest.mark.timeout(1200)
def test_each_kind_of_call_goes_on_where_it_was(make_job):
    job = job_of(make_job, "trainer_runs.py", "accumulate", "continued", "persistent", "stream")

    starts = [warn(job, "accumulate 4"), warn(job, "continued 9"), kill(job, "persistent 25", 8)]
    starts += [warn(job, "stream 14"), job.run()]

    assert list(map(resumed, starts[1:])) == [[(1, 10)], [(1, 8)], [(2, 0)], [(2, 3)]], starts[-1].story
    assert [(start.notices, levels(start)) for start in starts] == [([], ["exact"])] * len(starts)
    assert results(starts[-1].log) == plain_results(job)
