import json
from pathlib import Path

import pytest

from jobs import admission, series
from jobs.models import Job
from jobs.transitions import locked
from portal.models import ApiToken
from tests import labs
from tests.cli.serving import add_artifact, change

SUBMIT = ("submit", "train.py", "--cluster", "practice-slurm")


@pytest.fixture(autouse=True)
def script(surroundings):
    Path("train.py").write_text("print('hello')\n")


def test_a_sweep_is_submitted_once_and_managed_as_one(server, alice, run):
    labs.group("vision", alice)
    Path("runs.csv").write_text("model\nsmall\n")
    words = (*SUBMIT, "--grid", "--lr 0.1 0.01", "--grid", "--seed=1", "--list", "runs.csv", "--at-once", 1)
    planned = [f"--epochs 2 --model small --lr {lr} --seed=1" for lr in ("0.1", "0.01")]
    assert run(*words, "--dry-run", "--", "--epochs", 2).out.splitlines() == planned
    server.faults["/sweeps"] = [server.cut_off(5)]
    sweep = run(*words, "--group", "vision", "--", "--epochs", 2).out.strip()
    jobs = Job.objects.order_by("pk")
    assert [(" ".join(job.arguments), job.group.name) for job in jobs] == [(each, "vision") for each in planned]

    assert "2 waiting" in run("status", "--sweep", sweep).out
    assert run("pause", "--sweep", sweep, "--wait").out == f"Sweep {sweep}: 2 paused.\n"
    run("status", "--sweep", sweep, "--wait", code=13)
    assert "only --memory-mb" in run("resume", "--sweep", sweep, "--gpus", 2, code=2).err
    assert "has failed" in run("resume", "--sweep", sweep, "--failed", code=5).err
    assert json.loads(run("resume", "--sweep", sweep, "--memory-mb", 4096, "--json").out)["changed"] == 2
    assert [job.memory_mb for job in jobs.all()] == [4096, 4096]
    assert run("cancel", "--sweep", sweep, "--wait").out == f"Sweep {sweep}: 2 cancelled.\n"
    run("cancel", "--sweep", sweep, code=5)
    run("status", "--sweep", 999, code=4)


def test_a_wait_ends_when_held_jobs_fill_the_cap(server, run):
    def hold_the_first():
        admission.admit_due()
        change(Job.objects.earliest("pk"), state="held")

    server.faults["/sweeps"] = [server.after(hold_the_first)]
    said = run(*SUBMIT, "--grid", "--lr 1 2", "--at-once", 1, "--wait", "--timeout", 20, code=12)
    assert "1 waiting, 1 held. Held jobs fill its cap." in said.err


def test_the_best_model_is_downloaded(server, run):
    sweep = run(*SUBMIT, "--grid", "--lr 1 2").out.strip()
    assert "a metric to rank" in run("download", "--sweep", sweep, code=4).err
    for job, value in zip(Job.objects.order_by("pk"), (0.5, 0.75), strict=True):
        add_artifact(job, str(value).encode())
        with locked(job.pk) as row:
            series.append(row, {"val_loss": [(1, value)], "accuracy": [(1, value)]})
    assert run("download", "--sweep", sweep, "-o", "-").out == "0.5"
    said = run("download", "--sweep", sweep, "--metric", "accuracy", "--json")
    assert (json.loads(said.out)["job"], Path("model.tar.gz").read_text()) == (job.pk, "0.75")
    assert "They have" in run("download", "--sweep", sweep, "--metric", "acuracy", code=5).err


def test_staff_stop_a_sweep_with_a_reason(server, alice, staff, run, monkeypatch):
    sweep = alice.send("sweeps", grid="--lr 1 2").json()["id"]
    monkeypatch.setenv("GPUPORTAL_TOKEN", ApiToken.issue(staff.user))
    assert "Say why" in run("pause", "--sweep", sweep, code=5).err
    run("pause", "--sweep", sweep, "--reason", "Maintenance.")
    assert [job.intervention["reason"] for job in Job.objects.all()] == ["Maintenance."] * 2
