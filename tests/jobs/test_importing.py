"""A user's own submit file fills the form's fields, for one of the user's clusters."""

import codecs

import pytest

from clusters.models import Cluster
from gpuportal.schedulers import gpu_models
from tests.people import upload

SUBMIT_FILE = """\
# Café, on the GPU Lab
universe = vanilla
executable = train.py
arguments = "--epochs 20 --title 'a b'"
transfer_input_files = model.py, data.csv, http://example.org/env.tar.gz

request_gpus = 1
request_memory = 4GB
request_disk = 3000000
+WantGPULab = true
+GPUJobLength = "short"
WantFlocking = true
queue
"""
BATCH_SCRIPT = """\
#!/bin/bash
#SBATCH -p preempt,normal
#SBATCH --gres=gpu:2 --time=1-0
#SBATCH --output=<b>%j.out
source activate default
python train.py --config base.yaml
"""


def send(person, content, name="job", status=200, **fields):
    response = person.api.post("/api/v1/jobs/import", {"file": upload(name, content), **fields})
    assert response.status_code == status, response.content
    return response.json()


def add_cluster(name, scheduler, pools, **options):
    cluster = Cluster.objects.create(name=name, scheduler=scheduler, **options)
    cluster.accounts.create(username="shared")
    cluster.environments.create(name="tf")
    return [cluster.pools.create(name=pool, **settings) for pool, settings in pools.items()]


def test_a_submit_file_becomes_a_job(alice):
    answer = send(alice, SUBMIT_FILE)
    assert answer["fields"] == {
        **{"cluster": "practice-htcondor", "pools": ["gpulab", "campus"], "job_length": "short"},
        **{"gpus": 1, "memory_mb": 4096, "disk_mb": 2930, "arguments": "--epochs 20 --title 'a b'"},
    }
    assert answer["ignored"] == [SUBMIT_FILE.splitlines()[number] for number in (1, 2, 4)]
    assert answer["notes"] == [
        "Upload train.py as the script, and model.py and data.csv as more files.",
        "The file also has HTCondor fetch http://example.org/env.tar.gz, which was not carried over.",
        "WantFlocking lacks its +, so HTCondor would ignore it. It was read as +WantFlocking.",
    ]
    assert alice.submit(**answer["fields"]).arguments == ["--epochs", "20", "--title", "a b"]


def test_a_batch_script_becomes_a_job(alice):
    answer = send(alice, BATCH_SCRIPT)
    assert answer["fields"] == {
        **{"cluster": "practice-slurm", "pools": ["preempt", "normal"], "environment": "default"},
        **{"gpus": 2, "minutes": 1440, "arguments": "--config base.yaml"},
    }
    assert answer["ignored"] == ["#SBATCH --output=<b>%j.out"]
    assert "Upload train.py as the script" in answer["notes"][0]
    assert "base.yaml" in answer["notes"][1]
    assert alice.submit(**answer["fields"]).minutes == 1440


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "#SBATCH --gres=gpu:a100:1 -A lab -q high -C 'a|b' --reservation=class -x n[1-2] --exclusive",
            ["gpu:a100:1", "=lab", "=high", "a|b", "=class", "n[1-2]", "--exclusive"],
        ),
        (
            'requirements = HasX\nrequire_gpus = Capability >= 8 && DeviceName == "A100"\ngpus_minimum_memory = 9G',
            ["HasX", "8.0", gpu_models.pattern("A100"), "9216"],
        ),
    ],
)
def test_site_options_reach_the_new_submit_file(alice, text, lines):
    response = alice.send("jobs/preview", **send(alice, text)["fields"])
    assert response.status_code == 200, response.content
    assert [line for line in lines if line not in response.json()["submit_file"]] == []


def test_files_as_people_save_them(alice):
    for text in (SUBMIT_FILE, BATCH_SCRIPT):
        clean, windows = send(alice, text), text.replace("\n", "\r\n")
        for saved in (
            *(codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16"), windows.encode("cp1252")),
            *(text.rstrip(), text.replace("\n", "\r"), f"\n{text}\x1a"),
        ):
            assert send(alice, saved) == clean
        assert send(alice, text.replace(" = ", "\u00a0=\t").replace("H -", "H\u00a0-"))["fields"] == clean["fields"]


@pytest.mark.parametrize("has_clusters", [True, False])
def test_pool_flags_in_every_spelling(alice, has_clusters):
    Cluster.objects.update(enabled=has_clusters)
    for lines, pools, corrected in [
        ("MY.wantgpulab = TRUE\n+is_resumable=True", ["gpulab", "backfill"], False),
        ("want_campus_pools = true\nwant_ospool = true", ["campus", "ospool"], False),
        ("+WantGlideIn = true\n+WantFlocking = true\n+want_ospool = true", ["campus", "ospool"], False),
        ("+WantGPULab = false\nis_resumable = true", ["backfill"], True),
        ("WantGPULab = true\nGPUJobLength = “Long” # or short", ["gpulab"], True),
    ]:
        answer = send(alice, f"{lines}\nqueue")
        assert (answer["fields"]["pools"], answer["ignored"]) == (pools, [])
        assert ("cluster" in answer["fields"], "lacks its +" in str(answer["notes"])) == (has_clusters, corrected)
    assert send(alice, BATCH_SCRIPT)["fields"]["pools"] == ["preempt", "normal"]


def test_flags_that_choose_nothing_are_listed(alice):
    lines = ['+WantGPULab = "true"', '+GPUJobLength = "short"', "+WantGlideIn = $(far)", '+ProjectName = "a"']
    answer = send(alice, "\n".join([*lines, "+is_resumable = true"]))
    assert (answer["fields"], answer["ignored"]) == ({"cluster": "practice-htcondor", "pools": ["backfill"]}, lines)


def test_the_cluster_whose_pools_match_best_is_chosen(alice):
    add_cluster("arc", "slurm", {"v100": {"partition": "gpu.v100"}})
    add_cluster("closed", "slurm", {"a100": {"partition": "a100"}}, staff_only=True)
    add_cluster("chtc", "htcondor", {"far": {"flags": {"want_ospool": True}}})
    (pool,) = add_cluster("osg", "htcondor", {"open": {"length_flag": "+JobDurationCategory"}})
    pool.lengths.create(name="Long", max_minutes=2400)

    def place(text):
        answer = send(alice, text)
        return answer["fields"]["cluster"], answer["fields"].get("pools"), answer["ignored"]

    assert place("#SBATCH -p normal") == ("practice-slurm", ["normal"], [])
    assert place("#SBATCH -p gpu.v100,a100") == ("arc", ["v100"], ["#SBATCH -p gpu.v100,a100"])
    assert place("#SBATCH -p a100") == ("arc", None, ["#SBATCH -p a100"])
    assert place("+WantGlideIn = true") == ("chtc", ["far"], [])
    assert place('+JobDurationCategory = "Long"') == ("osg", ["open"], [])
    page = alice.browser.post("/jobs/new/import", {"file": upload("a", "#SBATCH -c 2"), "cluster": "practice-slurm"})
    assert page.context["imported"].fields == {"cluster": "practice-slurm", "cpus": 2}


def test_an_environment_that_the_cluster_lacks_is_listed(alice):
    answer = send(alice, "#SBATCH -c 2\nconda activate tf")
    assert (answer["fields"], answer["ignored"]) == ({"cluster": "practice-slurm", "cpus": 2}, ["conda activate tf"])
    assert "practice-slurm has no environment “tf”" in str(answer["notes"])


def test_a_file_for_the_other_scheduler_gives_its_amounts(alice):
    lines = ["#SBATCH -p normal", "#SBATCH --qos=high", "#SBATCH --gres=gpu:a100:2"]
    answer = send(alice, "\n".join([*lines, "#SBATCH --mem=1G"]), cluster="practice-htcondor")
    assert answer["fields"] == {"cluster": "practice-htcondor", "gpus": 2, "memory_mb": 1024}
    assert answer["ignored"] == lines


def test_refusals_say_what_to_do(alice):
    assert "empty" in send(alice, "\n", status=422)["detail"]
    assert "not plain text" in send(alice, b"PK\x03\x04\0\0", status=422)["detail"]
    assert "“train.py” has neither" in send(alice, "import keras\n", "train.py", 422)["detail"]
    assert "128 kB" in send(alice, "#SBATCH -c 1\n" * 20_000, status=413)["detail"]
    assert "practice-slurm" in send(alice, SUBMIT_FILE, status=422, cluster="other")["errors"]["cluster"][0]
    for fields in ({}, {"file": SUBMIT_FILE}, {"file": [upload(), upload()]}):
        response = alice.api.post("/api/v1/jobs/import", fields)
        assert (response.status_code, list(response.json()["errors"])) == (422, ["file"])


def test_the_page_shows_the_file_as_text(alice):
    page = alice.browser.post("/jobs/new/import", {"file": upload("<i>.sh", BATCH_SCRIPT + '#"><b>')}).text
    assert "--output=&lt;b&gt;%j.out" in page
    assert "<b>" not in page
    assert "<i>" not in page
    assert "The form is as it was" in alice.browser.post("/jobs/new/import", {"file": upload()}).text
