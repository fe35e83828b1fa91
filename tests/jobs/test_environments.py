"""Saving an environment, and what a job gets from it. tests/stack/test_environments.py prepares and runs them."""

import json

import pytest

from clusters import actions
from clusters.models import Account, Cluster, OwnEnvironment
from gpuportal.schedulers import launcher
from gpuportal.schedulers.environments.description import Found
from tests.people import upload
from workers import spec


def add(person, status=201, **fields):
    response = person.api.post("/api/v1/environments", {"cluster": "practice-htcondor", **fields})
    assert response.status_code == status, response.content
    return OwnEnvironment.objects.get(pk=response.json()["id"]) if status == 201 else response.json()["errors"]


def ready(person, found, **fields):
    environment = add(person, **fields)
    environment.mark_ready(found)
    environment.save()
    return environment


def test_a_build_is_packed_only_where_the_scheduler_carries_files(alice):
    file = lambda: upload("requirements.txt", "numpy\r\n".encode("utf-16"))  # noqa: E731
    made = [add(alice, file=file()), add(alice, file=file(), pack="false")]
    made.append(add(alice, file=file(), cluster="practice-slurm"))
    assert [(row.name, row.pack, row.packages) for row in made] == [
        ("env", True, "numpy\n"),
        ("env-2", False, "numpy\n"),
        ("env", False, "numpy\n"),
    ]


@pytest.mark.parametrize(
    ("fields", "field", "said"),
    [
        ({"kind": "pipenv"}, "kind", "Choose a kind: build, conda"),
        ({"cluster": "other"}, "cluster", "Choose a cluster"),
        ({"packages": "a", "name": "default"}, "name", "already has"),
        ({"packages": "a", "name": "../x"}, "name", "letters, digits"),
        ({"packages": "a", "python": "2.7"}, "python", "from 3.7"),
        ({"packages": "a", "destination": "https://x.test/a"}, "destination", "folder on the login node"),
        ({"file": upload("env.zip", b"PK\3\4\0\0")}, "packages", "not plain text"),
        ({"kind": "modules"}, "modules", "Name the modules"),
        ({"kind": "packed", "source": "env.zip"}, "source", "tar archive"),
        ({"kind": "packed", "source": "osdf:///a/env.tar", "cluster": "practice-slurm"}, "source", "Only HTCondor"),
    ],
)
def test_a_refusal_names_its_field(alice, fields, field, said):
    assert said in add(alice, 422, **fields)[field][0]
    assert not OwnEnvironment.objects.exists()


def test_a_refused_form_keeps_the_uploaded_file_as_text(alice):
    fields = {"cluster": "practice-slurm", "file": upload("requirements.txt", "<b>numpy"), "kind": "build"}
    response = alice.browser.post("/environments/new", fields)
    assert (response.status_code, response.text.count("&lt;b&gt;numpy")) == (422, 2)


def test_a_job_takes_an_environment_once_it_is_ready(alice):
    environment = add(alice, kind="packed", source="osdf:///chtc/staging/a/tf.tar.gz")
    assert "still being prepared" in alice.refusal(environment="tf")
    assert alice.get("clusters").json()[0]["environments"] == ["default"]
    environment.mark_ready(Found(archive=environment.source))
    environment.save()
    job = alice.submit(environment="tf")
    assert "/blank/, osdf:///chtc/staging/a/tf.tar.gz\n" in job.submissions.get().submit_file
    assert "size of tf is not known" in job.warnings[0]
    assert alice.submit().environment == "default"


def test_an_environments_size_is_added_to_the_disk(alice):
    ready(alice, Found(archive="~/tf.tar.gz", disk_mb=900), kind="packed", source="tf.tar.gz")
    submit_file = alice.submit(environment="tf", disk_mb=100).submissions.get().submit_file
    assert "request_disk = 1000MB" in submit_file
    assert ", $ENV(HOME)/tf.tar.gz\n" in submit_file


def test_htcondor_starts_a_container_and_on_slurm_the_launcher_does(alice):
    image = "docker://pytorch/pytorch:2.4"
    ready(alice, Found(image=image), kind="container", source=image, name="torch")
    ready(alice, Found(image="/a/image.sif"), kind="container", source=image, name="torch", cluster="practice-slurm")
    condor = alice.submit(environment="torch").submissions.get()
    assert f"universe = container\ncontainer_image = {image}\n" in condor.submit_file
    assert "apptainer" not in launcher.script(condor.request, "chirp")
    alice.api.post("/api/v1/datasets", {"name": "faces", "path": "/work/faces", "cluster": "practice-slurm"})
    slurm = alice.submit(environment="torch", cluster="practice-slurm", datasets="faces").submissions.get()
    assert "exec --nv --bind /work/faces --bind" in launcher.script(slurm.request, "shared")


def test_an_environment_is_its_owners_alone(alice, staff):
    environment = ready(alice, Found(prefix="/a"), kind="venv", source="/a")
    assert "has no environment “a”" in staff.refusal(environment="a")
    assert staff.get("environments").json() == []
    assert staff.api.delete(f"/api/v1/environments/{environment.pk}").status_code == 404
    for page in ("", "/again"):
        assert staff.browser.get(f"/environments/{environment.pk}{page}").status_code == 404


def test_only_staff_have_code_run_on_the_portals_own_machine(alice, staff):
    Cluster.objects.update(transport="local")
    assert "No cluster takes environments" in add(alice, 422, packages="a")["cluster"][0]
    assert add(staff, packages="a")


def test_one_that_a_job_needs_cannot_be_deleted(alice):
    route = f"/api/v1/environments/{ready(alice, Found(prefix='/a'), kind='venv', source='/a').pk}"
    job = alice.submit(environment="a")
    assert alice.api.delete(route).status_code == 409
    alice.api.post(f"/api/v1/jobs/{job.pk}/cancel")
    assert alice.api.delete(route).status_code == 204
    assert 'value="a" selected>a: deleted' in alice.page(f"/jobs/{job.pk}/again")
    assert add(alice, kind="venv", source="/a").name == "a"


def test_a_dataset_cannot_arrive_under_the_name_of_the_environments_archive(alice):
    ready(alice, Found(archive="~/envs/cifar.tar"), kind="packed", source="envs/cifar.tar")
    alice.api.post("/api/v1/datasets", {"name": "data", "path": "~/data/cifar.tar", "cluster": "practice-htcondor"})
    assert "has that name there too" in alice.refusal(environment="cifar", datasets="data")


def test_other_datasets_make_a_resume_a_corrected_one(alice):
    codes = []
    for name in ("one", "two"):
        alice.api.post("/api/v1/datasets", {"name": name, "path": f"/{name}", "cluster": "practice-slurm"})
        job = alice.submit(cluster="practice-slurm", datasets=f"{name}=data")
        codes.append(json.loads(spec.render(job.submissions.get(), "shared"))["code"])
    assert codes[0] != codes[1]


def test_environments_outlast_their_account_and_fail_under_another_user_name(alice):
    environment = ready(alice, Found(prefix="/a"), kind="venv", source="/a")
    Account.objects.filter(pk=environment.account_id).update(owner=alice.user)
    actions.remove(environment.account)
    actions.save(environment.account.cluster, alice.user.pk, actions.Login("password", "other", "", "", "", ""), "jobs")
    environment.refresh_from_db()
    assert (environment.state, environment.problem[:25]) == ("failed", "It was prepared as nobody")


def test_the_form_of_a_real_cluster_starts_with_the_users_newest_or_last_choice(alice):
    Cluster.objects.update(practice=False)
    ready(alice, Found(prefix="/a"), kind="venv", source="/a")
    assert 'value="a" selected' in alice.page("/jobs/new?cluster=practice-htcondor")
    alice.submit(environment="default")
    assert 'value="default" selected' in alice.page("/jobs/new?cluster=practice-htcondor")


@pytest.mark.parametrize(
    ("line", "name"),
    [("container_image = file:///staging/a/tf.sif", "image"), ("transfer_input_files = a.py, env.tar.gz", "packed")],
)
def test_an_imported_submit_file_finds_the_environment_by_its_file(alice, line, name):
    ready(alice, Found(), kind="container", source="/staging/a/tf.sif", name="image")
    ready(alice, Found(), kind="packed", source="env.tar.gz", name="packed")
    file = upload("job.sub", f"executable = a.py\n{line}\nqueue\n")
    assert alice.api.post("/api/v1/jobs/import", {"file": file}).json()["fields"]["environment"] == name
