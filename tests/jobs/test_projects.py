import io
import json
import zipfile

import pytest

from jobs import blobs
from jobs.intake import variables
from jobs.models import Blob, Job
from tests.people import upload
from tests.runner.harness import Job as RunnerJob
from workers import spec

TRAIN = """\
import os, sys
from pkg import toy
model = toy.Model()
for epoch in range(3):
    model.backward()
print(model.steps, sys.argv[1:], os.environ.get("NOTE"), open("data/é.txt").read())
"""
NOTEBOOK = json.dumps({"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code", "source": ["!echo hello"]}]})
FILES = {
    "pkg/__init__.py": "",
    "pkg/toy.py": "class Model:\n    steps = 0\n    def backward(self):\n        self.steps += 1\n",
    "pkg/fit.py": TRAIN,
    "train.py": TRAIN,
    "scripts/go.sh": 'python train.py "$@"\r\n',
    "data/é.txt": "data",
    "look.ipynb": NOTEBOOK,
}


def project(files=FILES, name="my project.zip"):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(f"top/{path}", text)
        archive.writestr("__MACOSX/top/._train.py", "x")
    return upload(name, packed.getvalue())


def run(job, root):
    """With the files and the spec that a worker would send."""
    files = {file.name: file.blob.path for file in job.inputs.all()}
    runner = RunnerJob(root, "", entry="unused", files=files)
    runner.change_spec(**json.loads(spec.render(job.submissions.last(), "shared")))
    start = runner.run()
    assert start.status == 0, start.story
    return start


@pytest.mark.parametrize(
    ("entry", "printed"),
    [
        ("", "['a b']"),
        ("top\\scripts\\go.sh", "['a b']"),
        ("pkg.fit", "['a b']"),
        ("python3 -u train.py '$(x)'", "['$(x)', 'a b']"),
    ],
)
def test_each_kind_of_entry_point_runs_and_is_protected(alice, tmp_path, entry, printed):
    job = alice.submit(script=project(), entry=entry, arguments="'a b'", variables="export NOTE='x # y'")
    start = run(job, tmp_path / "run")
    assert start.log == f"3 {printed} x # y data\n"
    assert (job.name, job.forecast["level"], start.positions("checkpoint")) == ("my project", "exact", [1, 2, 3])


@pytest.mark.parametrize(
    "fields", [{"script": ("a.ipynb", NOTEBOOK)}, {"entry": "look.ipynb"}], ids=["alone", "inside"]
)
def test_a_notebook_runs_and_runs_again(alice, tmp_path, fields):
    first = alice.submit(**{**fields, "script": upload(*fields["script"]) if "script" in fields else project()})
    again = Job.objects.get(pk=alice.api.post(f"/api/v1/jobs/{first.pk}/rerun").json()["id"])
    assert (run(again, tmp_path / "run").log, again.code_hash) == ("hello\n", first.code_hash)


@pytest.mark.parametrize(
    ("entry", "command"),
    [
        ("./train.py", []),
        ("train.py --fast", ["python", "train.py", "--fast"]),
        ("-m other.module", ["python", "-m", "other.module"]),
        ("accelerate launch train.py 'a|b' \\;", ["accelerate", "launch", "train.py", "a|b", ";"]),
    ],
)
def test_an_entry_point_is_read_as_people_write_it(alice, entry, command):
    assert alice.submit(script=project(), entry=entry).command == command


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"entry": "trian.py"}, "Did you mean “train.py”?"),
        ({"entry": "fit.py"}, "Did you mean “pkg/fit.py”?"),
        ({"entry": "pkg.missing"}, "no file or module"),
        ({"entry": "python a.py && python b.py"}, "shell script"),
        ({"entry": "cd src; python train.py"}, "with no “;”"),
        ({"entry": "python train.py 2>err.txt"}, "with no “>”"),
        ({"entry": "CUDA_VISIBLE_DEVICES=0 python train.py"}, "Move CUDA_VISIBLE_DEVICES"),
        ({"entry": "python train.py " + "\u095b" * 600}, "at most 1,000"),
        ({"variables": ["A=" + "x" * 32000, "B=1"]}, "at most 32,000"),
        ({"entry": "python 'a"}, "The entry point has a quotation mark"),
        ({"entry": "pkg/__init__.py"}, "is empty"),
        ({"variables": ["A=1", "B"]}, "line 2: write NAME=value"),
        ({"variables": "CUDA_VISIBLE_DEVICES=0"}, "someone else's GPU"),
    ],
)
def test_a_bad_entry_point_or_variable_is_refused_with_its_cause(alice, fields, message):
    assert message in alice.refusal(script=project(), **fields)


def test_several_candidates_are_listed_and_limits_are_stated(alice, settings):
    assert "It has a.py, b.py." in alice.refusal(script=project({"a.py": "1", "b.py": "2"}))
    assert "folder named “pkg”" in alice.refusal(script=project(), files=upload("pkg"))
    settings.MAX_PROJECT_FILES = 3
    assert "3" in alice.refusal(413, script=project())


def test_a_rerun_keeps_the_project_and_a_file_beside_it_replaces_one_inside(alice, bob, settings):
    first = alice.submit(script=project(), entry="pkg.fit", files=upload("train.py", "print(2)"), variables="A=b c")
    assert first.warnings == ["“train.py” replaces the project's file of that name."]
    settings.KEEP_UPLOADS_SECONDS = -1
    blobs.sweep()

    again = Job.objects.get(pk=alice.api.post(f"/api/v1/jobs/{first.pk}/rerun").json()["id"])

    assert (again.code_hash, again.command, again.variables) == (first.code_hash, first.command, {"A": "b c"})
    assert "my project.zip</a>" in alice.page(f"/jobs/{again.pk}")
    download = b"".join(alice.browser.get(f"/jobs/{again.pk}/project").streaming_content)
    assert download == Blob.objects.get(projects=again).path.read_bytes()
    assert bob.browser.get(f"/jobs/{again.pk}/project").status_code == 404


def test_variables_survive_the_form():
    given = variables.read(["# mine\r\nA = two words # why\r\nB=\"it's\"\r\nC=\r\nD=a#b\r\nE=' x '"])
    assert given == {"A": "two words", "B": "it's", "C": "", "D": "a#b", "E": " x "}
    assert variables.read([variables.write(given)]) == given
