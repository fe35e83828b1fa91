"""A Lightning script that is interrupted ends as it does under plain Python."""

import pytest

from tests.runner.trainers.runs import job_of, kill, levels, plain_results, results, resumed, warn

pytestmark = pytest.mark.slow


def test_a_warned_fit_goes_on_at_its_batch_after_a_finished_one(make_job):
    job = job_of(make_job, "lightning_fits.py", "stop", "plain", checkpoint_epochs=2)

    first = warn(job, "plain 1.7", everything=True)
    last = job.run()

    assert (first.notices, last.notices) == ([], []), last.story
    assert resumed(last) == [(1, 8)]
    assert "at stop" not in last.log and "at plain 1.7" not in last.log
    assert results(last.log) == plain_results(job)
    assert "logs/lightning_logs/version_1/metrics.csv" in last.model_files()
    verdict, checkpoint = first.events("protection"), first.events("checkpoint")[-1]
    assert [(each["level"], each["method"]) for each in verdict] == [("exact", "lightning")]
    assert verdict[0]["place"].startswith("train.py:")
    assert checkpoint["kind"] == "lightning"
    assert {"model (Model): weights", "optimizer (Adam)", "EarlyStopping", "data order"} <= set(checkpoint["holds"])
    epochs = last.events("epoch")
    assert [(each["epoch"], each["epochs"], each["position"]) for each in epochs] == [(2, 3, 5), (3, 3, 6)]
    assert set(epochs[0]["metrics"]) == {"accuracy", "loss", "val_loss"}


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "names", [("accumulate", "workers", "persistent", "stream"), ("manual", "thaw", "continued")], ids=" ".join
)
def test_each_kind_of_fit_goes_on_in_mid_epoch(make_job, names):
    job = job_of(make_job, "lightning_fits.py", *names)

    starts = [*(warn(job, f"{name} {1 if name == 'continued' else 2}.5") for name in names), job.run()]

    assert [[step for _, step in resumed(start)] for start in starts[1:]] == [[6]] * len(names), starts[-1].story
    assert [(start.notices, levels(start)) for start in starts] == [([], ["exact"])] * len(starts)
    assert results(starts[-1].log) == plain_results(job)


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_fits_that_change_as_they_go_survive_kills_and_warnings(make_job):
    job = job_of(make_job, "lightning_fits.py", "swa", "reload", "tuned")

    starts = [kill(job, "swa 2.1", 2), warn(job, "swa 3.5"), warn(job, "reload 3.5"), kill(job, "tuned 2.1", 11)]
    starts.append(job.run())

    assert list(map(resumed, starts[1:])) == [[(2, 0)], [(3, 6)], [(3, 6)], [(2, 0)]], starts[-1].story
    assert [(start.notices, levels(start)) for start in starts] == [([], ["exact"])] * len(starts)
    assert results(starts[-1].log) == plain_results(job)
