"""The login node is this machine, through the local transport."""

import json
from pathlib import Path

import pytest
from django.utils import timezone

from clusters import leases
from clusters.models import Account, Cluster
from gpuportal.schedulers.errors import Unreachable
from jobs import actions
from jobs.models import Job
from jobs.models.datasets import DatasetCopy
from tests.datasets.making import add, delete, uploaded, zipped
from workers import delivery, housekeeping, spec
from workers.link import Address, Link

CONDOR, SLURM = "practice-htcondor", "practice-slurm"
CONTENT = bytes(range(256)) * 40


@pytest.fixture
def links(registered):
    Cluster.objects.update(transport="local")
    made = {row.cluster.name: Link(leases.acquire(row.pk), Address.of(row)) for row in Account.objects.all()}
    yield made
    for link in made.values():
        link.close()


@pytest.fixture
def deliver(links):
    def once(job):
        job.submissions.update(due=timezone.now())
        delivery.deliver(links[job.cluster.name], job.submissions.latest().pk)
        return Job.objects.get(pk=job.pk)

    return once


def found(job):
    """Where the runner would look on Slurm."""
    submission = job.submissions.latest()
    assert submission.delivered, job.reason
    (described,) = json.loads(spec.render(submission, "shared"))["datasets"]
    return Path(submission.folder, described["paths"][0]).resolve()


def watch_sending(link, during):
    send = link.folders.send
    link.folders.send = lambda *arguments: (during(), send(*arguments))[1]


def test_an_upload_is_sent_once_for_two_jobs_and_again_after_a_purge(alice, links, deliver):
    uploaded(alice, "pets.zip", zipped({"cats/1": "cat", "dogs/1": "dog"}))
    first, second, third = (alice.submit(cluster=SLURM, datasets="pets") for _ in range(3))
    said = []
    watch_sending(links[SLURM], lambda: said.append((Job.objects.get(pk=first.pk).reason, deliver(second).reason)))

    stored = found(deliver(first))
    assert second.submissions.get().due <= timezone.now()
    assert found(deliver(second)) == stored
    waiting = "Waiting for the dataset “pets”, which another job is bringing."
    assert said == [("Sending the dataset “pets” (10 kB).", waiting)]
    assert not any(path.stat().st_mode & 0o222 for path in (stored, *stored.rglob("*")))
    assert alice.get("datasets/pets").json()["copies"] == [SLURM]

    (stored / "cats").chmod(0o700)
    (stored / "cats/1").unlink()
    assert (found(deliver(third)) / "cats/1").read_text() == "cat"
    assert third.events.filter(text__contains="no longer has all").exists()
    assert list(stored.parent.iterdir()) == [stored]


def test_a_send_that_broke_off_goes_on_from_what_arrived(alice, links, deliver):
    content = CONTENT * 200
    uploaded(alice, "big.bin", content)
    job, transport, sizes = alice.submit(cluster=SLURM, datasets="big.bin"), links[SLURM].transport, []
    upload = transport.upload

    def breaking(script, source, size):
        sizes.append(size)
        if len(sizes) > 1:
            return upload(script, source, size)
        upload(script, [next(source)[:1000]], 1000)
        raise Unreachable("The link broke.")

    transport.upload = breaking
    assert "will go on" in deliver(job).reason
    assert found(deliver(job)).read_bytes() == content
    assert sizes == [len(content), len(content) - 1000]


def test_deleting_removes_the_copies_and_never_a_path(alice, links, deliver, tmp_path):
    (tmp_path / "own").write_text("mine")
    uploaded(alice, "pets.zip", zipped({"cats/1": "cat", "dogs/1": "dog"}))
    add(alice, path=tmp_path / "own", cluster=SLURM)
    for cluster, names in {SLURM: ["pets", "own"], CONDOR: ["pets"]}.items():
        actions.cancel(deliver(alice.submit(cluster=cluster, datasets=names)).pk)
    assert len(list(tmp_path.glob("jobs/datasets/*/*/cats/1"))) == 2
    delete(alice, "pets")
    delete(alice, "own")
    for link in links.values():
        assert housekeeping.anything_due(link)
        housekeeping.do_due(link)
    assert (list(tmp_path.glob("jobs/datasets/*")), DatasetCopy.objects.count()) == ([], 0)
    assert (tmp_path / "own").read_text() == "mine"


def test_a_path_that_cannot_be_used_fails_the_job_before_it_queues(alice, deliver, tmp_path):
    add(alice, path=tmp_path / "images", cluster=CONDOR)

    def failure():
        job = deliver(alice.submit(datasets="images", disk_mb=2))
        assert (job.state, job.submissions.get().attempted) == ("failed", False)
        return job.reason

    assert f"Dataset “images”: {tmp_path}/images does not exist" in failure()
    (tmp_path / "images").mkdir()
    (tmp_path / "images/x").write_bytes(bytes(3 << 20))
    assert "take 3 MB on the node, and it asks for 2 MB" in failure()
    (tmp_path / "images/more").symlink_to(tmp_path / "home")
    assert "images/more, which is a link to a folder" in failure()


@pytest.mark.parametrize(
    ("resumes", "later", "ranges"),
    [
        (True, CONTENT, [None, "bytes=1000-"]),
        (False, CONTENT, [None, "bytes=1000-", None]),
        (True, CONTENT[::-1], [None, "bytes=1000-", None]),
    ],
    ids=["goes on", "cannot go on", "has changed"],
)
def test_an_address_is_downloaded_once_and_whole(alice, deliver, server, resumes, later, ranges):
    server.files["/d.bin"], server.breaks, server.resumes = CONTENT, [1000], resumes
    add(alice, address=f"{server.url}/d.bin?a=1&b=2")
    job = alice.submit(cluster=SLURM, datasets="d.bin")
    assert "will go on" in deliver(job).reason
    server.files["/d.bin"] = later
    assert found(deliver(job)).read_bytes() == later
    assert found(deliver(alice.submit(cluster=SLURM, datasets="d.bin"))) == found(job)
    assert server.ranges == ranges


@pytest.mark.parametrize(("status", "tries", "words"), [(404, 1, "404 (there is no such file)"), (503, 5, "5 times")])
def test_an_address_that_does_not_answer_fails_the_job(alice, deliver, server, status, tries, words):
    server.files["/d.bin"] = status
    add(alice, address=f"{server.url}/d.bin")
    job = alice.submit(cluster=SLURM, datasets="d.bin")
    assert [deliver(job).state for _ in range(tries)] == ["submitting"] * (tries - 1) + ["failed"]
    job.refresh_from_db()
    assert f"{server.url}/d.bin could not be downloaded" in job.reason
    assert words in job.reason
