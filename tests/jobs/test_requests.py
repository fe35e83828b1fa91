"""What a job may ask for, and what the scheduler is then told."""

import json
import subprocess
import sys

import pytest

from clusters.models import Account, Cluster, Pool
from jobs.models import Job
from tests.people import upload


def preview(person, **fields):
    response = person.send("jobs/preview", **fields)
    assert response.status_code == 200, response.content
    return response.json()["submit_file"]


def flags(person, **fields):
    return [line for line in preview(person, **fields).splitlines() if line[:1] == "+" and "Gpuportal" not in line]


def test_defaults(alice):
    job = alice.submit()
    assert (job.pools, job.gpus, job.memory_mb) == (["gpulab"], 1, 2048)
    assert (job.checkpoint_epochs, job.checkpoint_minutes) == (1, None)
    job = alice.submit(cluster="practice-slurm", checkpoint_minutes="0.5", gpus="0")
    assert (job.pools, job.gpus, job.checkpoint_epochs, job.checkpoint_minutes) == (["normal"], 0, None, 0.5)


@pytest.mark.parametrize(
    ("fields", "lines"),
    [
        ({}, ["+WantGPULab = true", '+GPUJobLength = "medium"']),
        ({"minutes": 720}, ["+WantGPULab = true", '+GPUJobLength = "short"']),
        ({"minutes": 1441}, ["+WantGPULab = true", '+GPUJobLength = "long"']),
        ({"job_length": "long", "minutes": 5}, ["+WantGPULab = true", '+GPUJobLength = "long"']),
        ({"pools": "backfill"}, ["+is_resumable = true"]),
        ({"pools": ["ospool", "campus", "campus"]}, ["+WantFlocking = true", "+WantGlideIn = true"]),
    ],
)
def test_pools_become_flags(alice, fields, lines):
    assert flags(alice, **fields) == lines


def test_a_preview_needs_no_script_and_submits_nothing(alice):
    text = preview(alice, script=None, cluster="practice-slurm", pools=["normal", "preempt"])
    assert "--partition=normal,preempt" in text
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"gpus": 5}, "in gpulab gets at most 4 GPUs"),
        ({"gpus": 3, "cluster": "practice-slurm"}, "in normal gets at most 2 GPUs"),
        ({"gpus": -1}, "GPUs must be at least 0"),
        ({"gpus": "1.5"}, "whole number"),
        ({"cpus": 0}, "CPUs must be at least 1"),
        ({"cpus": 500}, "at most 16 CPUs"),
        ({"memory_mb": "2GB"}, "no unit"),
        ({"memory_mb": 10**6}, "at most 32,768 MB of memory"),
        ({"memory_mb": 10**30}, "Memory (MB) can be at most"),
        ({"disk_mb": 10**7}, "MB of disk"),
        ({"minutes": 20000}, "7 days"),
        ({"minutes": 721, "job_length": "short"}, "“short” in gpulab gets at most 720 minutes"),
        ({"job_length": "short", "pools": "backfill"}, "belongs to GPU Lab, which is not chosen"),
        ({"job_length": "endless"}, "Choose short, medium, long"),
        ({"pools": "normal"}, "practice-htcondor has no pool “normal”"),
        ({"pools": "gpulab\nqueue 100"}, "has no pool"),
        ({"environment": "tf"}, "has no environment “tf”"),
        ({"cluster": "nowhere"}, "No cluster “nowhere”"),
        ({"cluster": None}, "Choose a cluster: practice-htcondor, practice-slurm"),
        ({"script": None}, "Choose the Python or shell script"),
        ({"script": "print(1)"}, "as a file"),
        ({"checkpoint_epochs": 0}, "at least 1"),
        ({"checkpoint_minutes": "nan"}, "must be a number"),
        ({"checkpoint_minutes": 0}, "more than 0"),
        ({"arguments": "--name it's"}, "never closed"),
        ({"arguments": "a\0b"}, "null character"),
        ({"checkpoint_epoch": 5}, "checkpoint_epoch: There is no such field"),
    ],
)
def test_a_refusal_names_its_cause(alice, fields, cause):
    assert cause in alice.refusal(**fields)


def test_files_must_fit_the_disk(alice):
    assert "need 5 MB of disk" in alice.refusal(disk_mb=4, files=[upload("data", bytes(2**21))])


def test_a_job_that_fits_only_some_of_its_pools_is_warned(alice):
    job = alice.submit(pools=["gpulab", "ospool"], gpus=2)
    assert job.warnings == ["A job in ospool gets at most 1 GPU, and this asks for 2. It will not run there."]


def test_pools_that_conflict_are_refused(alice):
    Pool.objects.get(name="campus").excludes.add(Pool.objects.get(name="gpulab"))
    assert "gpulab and campus conflict" in alice.refusal(pools=["gpulab", "campus"])
    Pool.objects.filter(name="ospool").update(flags={"+IS_RESUMABLE": False})
    assert "conflict over +IS_RESUMABLE" in alice.refusal(pools=["backfill", "ospool"])


@pytest.mark.parametrize(
    "text",
    [
        "--lr 1e-3 --name 'two words' \"it's\" '' é",
        "--a 1 \\\n  --b 2",
        "'line\none' 'back\\\nslash' \"joined\\\nup\"",
        r"""'$(id)' "\$HOME \` \" \\ \n" a\ b \$x 100% '<script>' "a'b"'c"d'""",
    ],
)
def test_arguments_split_as_a_shell_splits_them(alice, text):
    echo = f'"$0" -c "import json, sys; print(json.dumps(sys.argv[1:]))" {text}'
    assert alice.submit(arguments=text).arguments == json.loads(
        subprocess.check_output(["sh", "-c", echo, sys.executable])
    )


@pytest.mark.parametrize("cluster", ["practice-htcondor", "practice-slurm"])
def test_no_user_text_enters_the_submit_file(alice, cluster):
    hostile = {"script": upload("$(x), 100%.py"), "arguments": "'a\nqueue 9' $ENV(HOME)", "name": "n\n#SBATCH -N9"}
    assert preview(alice, cluster=cluster, **hostile) == preview(alice, cluster=cluster)


def test_who_may_use_a_cluster(alice, staff):
    Cluster.objects.filter(name="practice-htcondor").update(staff_only=True)
    assert "open to you" in alice.refusal()
    assert staff.submit().cluster.name == "practice-htcondor"
    Cluster.objects.update(unavailable="The practice clusters need Linux.")
    assert "need Linux" in staff.refusal()
    assert "No cluster is open to you" in staff.page("/jobs/new")


def test_an_own_account_comes_before_the_shared_one_and_serves_nobody_else(alice, bob):
    own = Account.objects.create(cluster=Cluster.objects.get(name="practice-htcondor"), owner=alice.user)
    assert alice.submit().account == own
    assert bob.submit().account.owner is None


@pytest.mark.parametrize("patterns", ["*.csv *.txt", "results/ plots/", "a.csv b.csv", "out !*.npy"])
def test_patterns_without_commas_are_refused(alice, patterns):
    assert "Separate them with commas" in alice.refusal(outputs=patterns)
