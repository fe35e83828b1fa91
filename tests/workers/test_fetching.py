"""The login node, which is this machine, fetches real repositories."""

import json
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from django.utils import timezone

from clusters import leases
from clusters.models import Account, Cluster
from gpuportal.schedulers.checkouts import Checkout
from jobs.models import Job, Submission
from jobs.secrets import vault
from tests.people import upload
from tests.repositories import Repository, Server
from workers import delivery, fetching, submitting, tidying
from workers.link import Address, Link

TOKEN = "tok'en $(of) 1234567890"
LOOP = "for epoch in range(2):\n    loss.backward()\n"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"


@pytest.fixture
def login_home(tmp_path, monkeypatch):
    (tmp_path / "login").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "login"))
    return tmp_path / "login"


@pytest.fixture
def study(login_home):
    return Repository(login_home / "my study's", {"train.py": "print('first')"})


@pytest.fixture
def stage(alice):
    """Takes a job as far as its scheduler, which then refuses it, so that it can be resumed."""
    Cluster.objects.update(transport="local")
    held = {row.pk: leases.acquire(row.pk) for row in Account.objects.all()}

    def stage(job=None, route="resume", **fields):
        if job:
            answer = alice.api.post(f"/api/v1/jobs/{job.pk}/{route}", fields)
        else:
            answer = alice.send(**{"script": None, "cluster": "practice-slurm", **fields})
        assert answer.status_code in (201, 202), answer.content
        job = Job.objects.get(pk=answer.json()["id"])
        alice.page(f"/jobs/{job.pk}")
        link = Link(held[job.account_id], Address.of(job.account))
        link.scheduler.submit = lambda requests: [submitting.Refused("Staged.") for _ in requests]
        delivery.deliver(link, job.submissions.last().pk)
        Submission.objects.update(due=timezone.now())
        submitting.submit_due(link)
        job = Job.objects.get(pk=job.pk)
        job.folder, job.link = Path(job.submissions.last().folder), link
        return job

    return stage


@pytest.fixture
def serve(login_home):
    servers = []

    def serve(password):
        servers.append(Server(login_home, password))
        (login_home / "trusted").write_bytes(b"".join(server.certificate.read_bytes() for server in servers))
        (login_home / ".gitconfig").write_text(f"[http]\nsslCAInfo={login_home}/trusted\n[credential]\nhelper=store\n")
        return servers[-1]

    yield serve
    for server in servers:
        server.close()


def packed(job):
    assert job.reason == "Staged."
    with tarfile.open(job.folder / "repository.tar") as archive:
        return {member.name[2:]: archive.extractfile(member).read().decode() for member in archive if member.isfile()}


def test_a_branch_is_pinned_until_another_commit_is_named(alice, stage, study):
    job = stage(git_url="~/my study's")
    assert (job.name, job.entry, job.git["commit"]) == ("my study's", "train.py", study.first)
    assert f'{study.first}</code> <span class="hint">from the default branch' in alice.page(f"/jobs/{job.pk}")
    second = study.commit({"train.py": "print('second')"})

    for later in (stage(job, "rerun"), stage(job, cluster="practice-htcondor")):
        assert (packed(later), later.code_hash) == ({"train.py": "print('first')"}, job.code_hash)
    assert later.events.filter(text="Resuming on practice-htcondor.").exists() and later.git == job.git

    moved = stage(job, git_commit="main")
    assert (packed(moved), moved.git["commit"]) == ({"train.py": "print('second')"}, second)
    assert moved.code_hash != job.code_hash
    assert json.loads((moved.folder / "spec.json").read_text())["commit"] == second

    shutil.rmtree(study.path)
    assert packed(stage(job)) == {"train.py": "print('second')"}
    assert not (moved.folder / "checkout").exists()


def test_a_commit_is_found_by_tag_or_by_part_of_its_hash(stage, study):
    study.git("tag", "-am", "Release", "v1;$(x)")
    study.commit({"train.py": "print('second')"})
    for ref in ("v1;$(x)", study.first[:7], study.first.upper()):
        assert stage(git_url=f"file://{study.path}", git_commit=ref).git["commit"] == study.first


def test_links_modes_submodules_and_more_files_reach_the_script(stage, study, login_home):
    Repository(login_home / "library", {"lib.txt": "library"})
    study.git("submodule", "add", "../library", "vendor")
    script = b"\xef\xbb\xbfcat lib/lib.txt note\r\n./tool\r\ntest -L lib -a ! -x train.py && echo $GPUPORTAL_COMMIT\r\n"
    commit = study.commit({"go.sh": script, "lib": "-> vendor", "tool*": "echo ' tool'", "note": "-> train.py"})
    job = stage(git_url=study.path, entry="go.sh", files=[upload("note", " mine")])
    subprocess.run([sys.executable, "gpuportal-runner.pyz", "spec.json"], cwd=job.folder, check=True)
    assert (job.folder / "starts/0001/log-0.txt").read_text() == f"library mine tool\n{commit}\n"
    assert json.loads((job.folder / "starts/0001/files.json").read_text())["files"] == []
    assert job.warnings == ["“note” replaces the project's file of that name."]
    assert not [name for name in packed(job) if ".git/" in f"{name}/"]
    shutil.rmtree(job.folder / "starts")
    assert tidying._unsynced(job.link, job.submissions.last()) == ""


def test_the_forecast_and_the_entry_point_follow_the_fetch(alice, stage, study):
    notebook = {"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code", "source": LOOP}]}
    study.commit({"pkg/__init__.py": "", "pkg/fit.py": LOOP, "look.ipynb": json.dumps(notebook)})
    assert alice.send("jobs/preview", script=None, git_url=study.path).json()["forecast"]["level"] == "unknown"
    job = stage(git_url=study.path, entry="pkg.fit")
    assert (job.command, job.interpreter, job.forecast["level"]) == (["python", "-m", "pkg.fit"], "shell", "exact")
    job = stage(stage(job, entry="look.ipynb"))
    assert (job.entry, job.interpreter, job.forecast["level"]) == ("look.ipynb.py", "python", "exact")
    assert "range(2)" in (job.folder / "inputs/look.ipynb.py").read_text()


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"git_url": "~/nowhere"}, "could not open the repository ~/nowhere. Check the address"),
        ({"git_commit": "mian"}, "no commit, tag or branch “mian”"),
        ({"git_commit": "1" * 40}, "no commit, tag or branch “1111"),
        ({"entry": "trian.py"}, "no file or module “trian.py”. Did you mean “train.py”?"),
        ({"entry": "out.py"}, "a link that leads out of the repository"),
        ({"entry": "large.py"}, "Git LFS"),
    ],
)
def test_a_fault_fails_the_job_with_its_cause(stage, study, fields, reason):
    study.commit({"out.py": "-> /etc/passwd", **({"large.py": POINTER} if "LFS" in reason else {})})
    job = stage(**{"git_url": study.path, **fields})
    assert (job.state, job.submissions.get().attempted) == ("failed", False)
    assert reason in job.reason


def test_a_login_node_may_lack_git_or_git_lfs(stage, study, tmp_path):
    study.commit({"data.npz": POINTER})
    (tmp_path / "bin").mkdir()
    for name in ("sleep", "date", "mkdir", "rm", "timeout", "find", "grep", "head", "tar", "mv"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    Cluster.objects.update(setup=f"PATH={tmp_path}/bin")
    assert "The login node has no git." in stage(git_url=study.path).reason
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    assert "only a Git LFS pointer in place of “data.npz”" in stage(git_url=study.path).warnings[0]


@pytest.mark.full
def test_a_silent_server_is_given_up(stage, login_home, settings):
    settings.GIT_SECONDS = 1
    with socket.create_server(("127.0.0.1", 0)) as silent:
        job = stage(git_url=f"http://127.0.0.1:{silent.getsockname()[1]}/study.git")
    assert "The fetch had not ended after 1 s" in job.reason


def test_a_private_repository_opens_to_a_token_or_the_accounts_credentials(alice, stage, serve, login_home):
    Repository(login_home / "private", {"train.py": "print(1)"})
    server = serve(TOKEN)
    url = f"{server.url}/private"
    assert "If the repository is private, choose a token" in stage(git_url=url).reason
    vault.put(alice.user.pk, "GIT", "a wrong one")
    job = stage(git_url=url, git_secret="GIT")
    assert "Check that the token or credential is valid" in job.reason and "wrong one" not in job.reason

    vault.put(alice.user.pk, "GIT", f"deployer:{TOKEN}\n")
    assert (packed(stage(job)), server.logins[-1]) == ({"train.py": "print(1)"}, f"deployer:{TOKEN}")
    written = [path for top in (login_home, job.folder) for path in top.rglob("*") if path.is_file()]
    assert not [path for path in written if b"1234567890" in path.read_bytes() and path.suffix != ".pyz"]

    server.password = "mine"
    (login_home / ".git-credentials").write_text(server.url.replace("//", "//me:mine@") + "\n")
    assert packed(stage(git_url=url)) == {"train.py": "print(1)"}


@pytest.mark.full
def test_a_submodule_gets_neither_another_servers_token_nor_the_accounts_files(alice, stage, serve, login_home):
    library = Repository(login_home / "library", {"lib.txt": "library"})
    outer = Repository(login_home / "outer", {"train.py": "print(1)"})
    outer.git("submodule", "add", "../library", "vendor")
    server, other = serve(TOKEN), serve(TOKEN)
    vault.put(alice.user.pk, "GIT", TOKEN)

    def fetched_with(url):
        outer.commit({".gitmodules": f'[submodule "vendor"]\npath = vendor\nurl = {url}\n', "url": str(url)})
        return stage(git_url=f"{server.url}/outer", git_secret="GIT")

    assert packed(fetched_with("../library"))["vendor/lib.txt"] == "library"
    assert "one of the commit's submodules" in fetched_with(f"{other.url}/library").reason
    assert other.logins == []
    assert "Give the submodule an https or ssh address" in fetched_with(library.path).reason


def test_a_dataset_cannot_hide_a_commits_files_and_the_folder_goes(alice, stage, login_home):
    Repository(login_home / "study", {"train.py": "import data", "data/__init__.py": ""})
    alice.api.post("/api/v1/datasets", {"name": "data", "path": str(login_home), "cluster": "practice-slurm"})
    job = stage(git_url="~/study", datasets="data")
    assert "since the commit has data/__init__.py" in job.reason
    assert job.submissions.get().tidy_due


def test_a_commit_for_several_nodes_is_read_for_srun(stage, login_home):
    Repository(login_home / "study", {"run.sh": "srun python train.py"})
    assert "srun in it would start" in " ".join(stage(git_url="~/study", entry="run.sh", nodes=2).warnings)


@pytest.mark.parametrize("at_once", [False, True])
def test_a_sweep_runs_one_commit_though_its_branch_moves(alice, study, at_once, monkeypatch):
    Cluster.objects.update(transport="local")
    fields = {"git_url": str(study.path), "entry": "train.py", "cluster": "practice-slurm", "grid": "--lr 1 2"}
    first, second = Submission.objects.filter(job__in=alice.send("sweeps", script=None, **fields).json()["jobs"])
    link, fetch = Link(leases.acquire(first.account_id), Address.of(first.account)), Checkout.fetch

    def overtake():
        monkeypatch.setattr(Checkout, "fetch", fetch)
        fetching.deliver(link, first)
        study.commit({"train.py": "print('second')"})

    if at_once:
        monkeypatch.setattr(Checkout, "fetch", lambda *arguments: overtake() or fetch(*arguments))
    else:
        overtake()
    fetching.deliver(link, second)
    for row in (first, second):
        with tarfile.open(Path(row.folder) / "repository.tar") as archive:
            assert archive.extractfile("./train.py").read() == b"print('first')"
    assert len({job.git["commit"] for job in Job.objects.all()}) == 1
