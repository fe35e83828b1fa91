from jobs import actions
from jobs.models.datasets import Dataset
from tests.datasets.making import add, announce, delete, uploaded, zipped
from tests.people import upload

CONDOR, SLURM = "practice-htcondor", "practice-slurm"


def test_htcondor_transfers_all_but_what_its_nodes_see(alice):
    uploaded(alice, "train.csv", b"1")
    add(alice, path="$HOME/images/", cluster=CONDOR)
    add(alice, path="/staging/big", cluster=CONDOR, on_nodes="true")
    add(alice, address="osdf:///site/words.txt")
    job = alice.submit(datasets=["train.csv=data/train.csv", "images", "big", "words.txt", "images=again"])
    key = Dataset.objects.get(name="train.csv").key
    assert f"/dataset-{key}.csv, $ENV(HOME)/images, osdf:///site/words.txt\n" in job.submissions.get().submit_file
    assert "“words.txt” is not known" in job.warnings[0]
    assert "train.csv at <code>data/train.csv</code>" in alice.page(f"/jobs/{job.pk}")


def test_what_cannot_work_is_refused_with_the_reason(alice):
    uploaded(alice, "big.zip", zipped({"x": bytes(2 << 20)}))
    announce(alice, "half.csv", b"1")
    add(alice, address="osdf:///site/words.txt")
    for name, path in {"a": "/a/data", "b": "/b/data", "c": "/c/checkpoints"}.items():
        add(alice, name=name, path=path, cluster=CONDOR)
    for fields, words in [
        ({"datasets": "half.csv"}, "is not finished"),
        ({"datasets": "a", "cluster": SLURM}, f"a path on {CONDOR}, which {SLURM} cannot see"),
        ({"datasets": "words.txt", "cluster": SLURM}, "only HTCondor reads osdf://"),
        ({"datasets": ["a", "big=a"]}, "would both be at a"),
        ({"datasets": ["a", "big=a/b"]}, "inside “a”"),
        ({"datasets": "a=train.py"}, "since the job has train.py"),
        ({"datasets": "a=/etc"}, "not a place inside"),
        ({"datasets": ["a", "b"]}, "as “data”, and the dataset “a”"),
        ({"datasets": "c"}, "one of the job's own"),
        ({"datasets": "big", "disk_mb": 2}, "disk_mb: The datasets and files alone take 3 MB"),
    ]:
        assert words in alice.refusal(**fields)
    assert alice.submit(datasets="big", disk_mb=2, cluster=SLURM).warnings == []


def test_a_projects_placeholders_give_way_and_its_data_does_not(alice):
    add(alice, path="/a/data", cluster=CONDOR)
    files = {"train.py": "print(1)", "data/.gitkeep": "", "data/README.md": "Put it here."}
    assert alice.submit(datasets="data", script=upload("p.zip", zipped(files))).datasets[0]["place"] == "data"
    with_code = upload("p.zip", zipped({**files, "data/loader.py": ""}))
    assert "since the job has data/loader.py" in alice.refusal(datasets="data", script=with_code)


def test_a_rerun_keeps_the_place_and_a_needed_dataset_cannot_be_deleted(alice):
    uploaded(alice, "train.csv", b"1")
    job = alice.submit(datasets="train.csv=in/rows.csv")
    again = alice.api.post(f"/api/v1/jobs/{job.pk}/rerun", {"cluster": SLURM}).json()
    assert "in/rows.csv" in alice.page(f"/jobs/{again['id']}")
    assert f"needed by jobs #{job.pk}, #{again['id']}" in delete(alice, "train.csv", 409)["detail"]

    actions.cancel(job.pk)
    actions.cancel(again["id"])
    folder = Dataset.objects.get().folder
    delete(alice, "train.csv")
    assert not folder.exists()
    assert "You have no dataset “train.csv”" in alice.api.post(f"/api/v1/jobs/{job.pk}/rerun", {}).json()["detail"]
    assert "deleted</span>" in alice.page(f"/jobs/{job.pk}/again")
