"""A new job that starts from another's model or checkpoint."""

import pytest

from gpuportal.schedulers.values import Cause
from jobs import actions, blobs, storage
from jobs.models import Job
from tests.jobs.test_uploads import FORM
from tests.people import upload


@pytest.fixture
def first(run):
    run.checkpoint(1)
    run.checkpoint(2, needs=["000001-0001"])
    run.finish()
    return run.leave(Cause.EXITED).pk


def send(run, job):
    run.job_id = job.pk
    assert run.submit().state == "queued"
    return run.spec["origin"]


def test_a_model_is_sent_along_and_outlives_its_job(run, alice, first, settings):
    job = alice.submit(start_from=first)
    actions.delete(first)
    settings.KEEP_UPLOADS_SECONDS = 0
    blobs.sweep()
    again = alice.send(f"jobs/{job.pk}/rerun").json()
    assert again["start_from"] == f"{first}/model.tar.gz"
    assert send(run, job) == {"kind": "model", "paths": ["origin/model.tar.gz"], "label": f"job {first}'s model"}
    assert (run.folder / "origin/model.tar.gz").read_bytes() == b"model"


def test_a_checkpoint_is_sent_with_those_that_it_needs(run, alice, first):
    origin = send(run, alice.submit(start_from=f"{first}/checkpoint-000002-0001.tar"))
    assert (origin["kind"], origin["paths"]) == ("checkpoint", ["origin/000001-0001", "origin/000002-0001"])
    assert (run.folder / "origin/000002-0001/weights").read_bytes() == b"ww"
    assert not any((run.folder / "checkpoints").iterdir())


def test_only_ones_own_artifacts_can_be_started_from(alice, bob, first):
    assert f"You have no job {first}" in bob.refusal(start_from=first)
    assert "It has model.tar.gz, checkpoint-000002" in alice.refusal(start_from=f"{first}/../x")
    assert "no model or checkpoint" in alice.refusal(start_from=alice.submit().pk)
    for text in ("model.tar.gz", "²", "9" * 30):
        assert "by its number" in alice.refusal(start_from=text)


def test_the_form_says_so_if_the_file_has_gone_meanwhile(alice, first):
    storage.local(str(Job.objects.get().artifacts.get(name="model.tar.gz").file)).unlink()
    answer = alice.browser.post("/jobs/new", {**FORM, "script": upload(), "start_from": first})
    assert (answer.status_code, "is no longer here" in answer.text, Job.objects.count()) == (422, True, 1)
