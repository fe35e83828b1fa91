"""Resumes that are not like the start before: a corrected script, other folders, the script's own checkpoint."""

import json
import shutil

import pytest

from tests.runner.trainers.runs import job_of, kill, levels, results, resumed, warn

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(900)]


def given(**settings):
    return {"GIVEN": json.dumps(settings)}


def test_a_restore_that_is_wrong_fails_and_a_corrected_script_that_fits_goes_on(make_job):
    job = job_of(make_job, "small.py", code="first")
    first = job.run(**given(epochs=2))
    assert "model.pt" in first.model_files()

    job.change_spec(first_start=2)
    spoiled = job.run(**given(epochs=2, spoil=True))
    assert "the digest of the weights differs" in spoiled.result["error"]

    job.change_spec(code="second", first_start=3)
    wider = job.run(**given(width=3))
    assert "layer.weight had the shape [2, 4], and now has [3, 4]" in wider.result["error"]
    assert "at 0.0" not in spoiled.log + wider.log

    job.change_spec(first_start=4)
    longer = job.run(**given(epochs=3, lr=0.25))
    assert results(longer.log) == ["RESULT steps 36 36 [0.03125]"], longer.story
    assert longer.positions("epoch") == [3]
    assert "The script's learning rate of 0.25 replaces 0.5." in longer.notices


def test_another_framework_cannot_take_over_the_checkpoint(make_job):
    job = job_of(make_job, "trainer_runs.py", "plain", code="first")
    kill(job, "plain 13", 1)
    job.write_input("train.py", job_of(make_job, "small.py").folder / "inputs/train.py")
    job.change_spec(code="second")

    start = job.run()

    assert "was made by Trainer.train, and Lightning's fit now trains in its place" in start.result["error"]


def test_logs_and_best_files_follow_folders_that_are_named_anew(make_job, tmp_path):
    job = job_of(make_job, "small.py")
    alike = {"workers": 1, "best": {"monitor": "loss", "mode": "max"}}
    first = warn(job, "1.9", **given(folder=str(tmp_path / "a"), version=11, **alike))
    shutil.rmtree(tmp_path / "a")

    last = job.run(**given(folder=str(tmp_path / "b"), version=12, **alike), GPUPORTAL_REPLAY_SECONDS="0")

    assert resumed(last) == [(1, 10)], first.story
    assert results(last.log) == ["RESULT steps 36 36 [0.0625]", "RESULT best epoch=0-step=12.ckpt True"]
    events = [name for name in last.model_files() if "tfevents" in name]
    assert [name.rpartition("/")[0] for name in events] == ["board/lightning_logs/version_12"] * 2
    assert levels(last) == ["inexact"]
    assert any("more than 0 s" in text for text in last.notices)


def test_a_script_whose_own_checkpoint_is_further_on_resumes_by_itself(make_job, tmp_path):
    job = job_of(make_job, "small.py", checkpoint_epochs=2)
    settings = given(folder=str(tmp_path), ckpt_path="last", epochs=5)
    kill(job, "3.2", 2, **settings)

    last = job.run(**settings)

    assert (last.status, resumed(last)) == (0, []), last.story
    assert [(each["level"], each["method"]) for each in last.events("protection")] == [("inexact", "own")]
    assert "at 2.11" not in last.log and "at 3.0" in last.log
    assert last.positions("checkpoint")[-1] == 4


def test_what_cannot_be_restored_is_named_at_the_first_checkpoint(make_job):
    job = job_of(make_job, "small.py", checkpoint_epochs=None, checkpoint_minutes=1e-6)

    start = job.run(**given(generator=True, epochs=1))

    assert levels(start) == ["exact", "inexact"], start.story
    assert "model.numbers" in start.events("protection")[-1]["reason"]
    assert start.events("checkpoint")[0]["step"] == 1
