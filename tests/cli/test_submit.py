import json
import os
from pathlib import Path

import pytest

from gpuportal.cli import job_fields
from gpuportal.cli.client import submit
from jobs.intake.form import JobForm
from jobs.models import Job
from tests import labs
from tests.cli.serving import answer, on_a_terminal

SLURM = ("--cluster", "practice-slurm")


@pytest.fixture(autouse=True)
def script(surroundings):
    Path("train.py").write_text("print('hello')\n")


def inputs(job):
    return {each.name: each.blob.path.read_bytes() for each in job.inputs.all()}


def test_every_field_of_a_job_has_an_option():
    assert {field.name for field in job_fields.ALL} == JobForm.base_fields.keys()


def test_options_files_and_arguments_arrive_as_they_were_given(server, run):
    data = os.urandom(700_000)
    Path('da"ta é.bin').write_bytes(data)
    arguments = ["--json", "-f", "--", "", "two words", 'it\'s "so"', "$HOME", "a\\\nb", "é"]
    said = run(
        *("submit", *SLURM, "train.py", "--file", 'da"ta é.bin', "--pool", "normal", "--pools", "preempt"),
        *("--gpus", 0, "--memory-mb", 300, "--exclusive", "--variable", "A=1 #2", "--variable", 'B="x"'),
        *("--", *arguments),
    )
    job = Job.objects.get()
    assert (said.out, f"{server.url}/jobs/{job.pk}" in said.err) == (f"{job.pk}\n", True)
    assert "Warning: 300 MB of memory is too little" in said.err and "\r" not in said.err
    assert (job.arguments, job.variables) == (arguments, {"A": "1 #2", "B": '"x"'})
    assert (job.pools, job.gpus, job.site_options) == (["normal", "preempt"], 0, {"exclusive": True})
    assert inputs(job) == {"train.py": b"print('hello')\n", 'da"ta é.bin': data}


def test_a_folder_is_packed_without_clutter_and_the_same_each_time(server, run, settings):
    for name in ("lib/model.py", ".git/config", "env/pyvenv.cfg", "runs/1/old.bin", "lib/big.npz"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("x = 1\n")
    Path("alias.txt").symlink_to("lib/model.py")
    os.mkfifo("pipe")
    words = ("submit", ".", *SLURM, "--leave-out", "./runs/", "--leave-out", "*.npz", "--idempotency-key", "k")
    assert "Left out env" in run(*words).err
    os.utime("train.py", (1, 1))
    run(*words)
    job = Job.objects.get()
    assert (job.name, job.entry, set(inputs(job))) == ("work", "train.py", {"train.py", "lib/model.py", "alias.txt"})
    Path("train.py").write_text("print('changed')\n")
    assert "different request" in run(*words, code=5).err

    settings.MAX_UPLOAD_BYTES = 5000
    Path("runs/1/old.bin").write_bytes(bytes(6000))
    server.seen.clear()
    assert "Most is in runs (5.9 KB)" in run("submit", ".", *SLURM, code=5).err
    assert "may have 4.9 KB" in run("submit", "train.py", *SLURM, "--file", "runs/1/old.bin", code=5).err
    assert {request["REQUEST_METHOD"] for request in server.seen} == {"GET"}


def test_a_lost_answer_submits_once(server, run, monkeypatch):
    server.faults["/jobs"] = [answer("502 Bad Gateway"), server.cut_off(10)]
    made = json.loads(run("submit", "train.py", *SLURM, "--json").out)
    assert made["id"] == Job.objects.get().pk

    monkeypatch.setattr(submit, "MOST_TRIES", 1)
    server.faults["/jobs"] = [server.cut_off(10)]
    *_, option, key = run("submit", "train.py", *SLURM, code=6).err.split()
    assert Job.objects.count() == 2
    assert run("submit", "train.py", *SLURM, option, key).out == f"{Job.objects.first().pk}\n"
    assert Job.objects.count() == 2


def test_mistakes_are_named_and_submit_nothing(server, run):
    for words, code, text in [
        (["train.py", *SLURM, "--epochs", 3], 2, "go after --"),
        (["train.py", *SLURM, "--arguments", "--a", "--", "b"], 2, "not both"),
        (["train.py", *SLURM, "--at-once", 2], 2, "for a sweep"),
        (["train.py", *SLURM, "--grid", "--lr 1 2", "--trial"], 2, "for one job"),
        (["train.py", *SLURM, "--timeout", 2], 2, "waits or follows"),
        (["train.py", *SLURM, "--variable", "A=1\nB=2"], 2, "line break"),
        ([*SLURM], 2, "name a script"),
        (["", *SLURM], 2, "name is empty"),
        (["gone.py", *SLURM], 1, "gone.py cannot be read: No such file"),
        (["train.py", *SLURM, "--file", "."], 1, "not a file"),
        (["train.py"], 5, "Choose a cluster: practice-"),
        (["train.py", *SLURM, "--dry-run"], 0, ""),
    ]:
        said = run("submit", *words, code=code)
        assert text in said.err
    assert "#SBATCH" in said.out
    refused = json.loads(run("submit", "train.py", *SLURM, "--memory-mb", "16GB", "--json", code=5).out)
    assert (list(refused["errors"]), Job.objects.count()) == (["memory_mb"], 0)


def test_a_job_is_shared_and_says_at_once_that_it_waits_for_a_limit(server, alice, run):
    labs.group("vision", alice, gpus=1)
    assert "waiting" not in run("submit", "train.py", *SLURM, "--group", "vision").err
    said = run("submit", "train.py", *SLURM, "--group", "vision")
    job = Job.objects.get(pk=said.out)
    assert (job.group.name, said.err.splitlines()[-1]) == ("vision", f"Job {job.pk}: waiting. {job.reason}")
    assert job.reason in run("status", job.pk, "--wait", "--timeout", 0.01, code=14).err
    assert "vision" in run("submit", "train.py", *SLURM, "--group", "visoin", code=5).err


def test_a_terminal_gets_a_progress_bar(server):
    code, shown = on_a_terminal("submit", "train.py", *SLURM)
    assert (code, f"Uploading [{'#' * 20}]" in shown) == (0, True)
