"""Files too large to be fetched together are checked and packed while they come."""

import hashlib
import io
import random
import tarfile

import pytest

from gpuportal.schedulers.errors import Unreachable
from jobs.models import Artifact
from tests.workers.conftest import checksum
from workers import packing, staging, transfers, verification

FILES = {
    "first": random.Random(1).randbytes(1_500_001),
    "small": b"x",
    "empty": b"",
    "é/" + "long" * 50: random.Random(2).randbytes(2 << 20),
}


@pytest.fixture
def checkpoint(run):
    for name, data in FILES.items():
        run.write(f"checkpoints/000001-0001/{name}", data)
    files = [{"path": name, **checksum(data)} for name, data in FILES.items()]
    run.write("checkpoints/000001-0001/manifest.json", {"format": 1, "epoch": 1, "files": files})
    run.say("checkpoint", name="000001-0001", epoch=1, position=1, size=1)
    return run.follow().artifacts.get()


def downloaded(run):
    (listed,) = run.get("artifacts").json()
    data = run.get(f"artifacts/{listed['name']}").getvalue()
    assert (listed["size"], listed["sha256"]) == (len(data), hashlib.sha256(data).hexdigest())
    return data


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {each.name.partition("/")[2]: archive.extractfile(each).read() for each in archive.getmembers()[1:]}


@pytest.mark.parametrize("cut", [0, 700_000, 1_500_001, 3_000_000])
def test_a_transfer_that_breaks_off_brings_no_byte_twice(run, checkpoint, cut):
    stream, moved, cuts = run.link.folders.stream, [], [cut]

    def breaking(folder, path, offset, size, sink):
        def take(piece):
            piece = piece[: cuts[0] - sum(moved)] if cuts else piece
            moved.append(len(piece))
            sink(piece)
            if cuts == [sum(moved)]:
                cuts.clear()
                raise Unreachable("The connection was lost.")

        stream(folder, path, offset, size, take)

    run.link.folders.stream = breaking
    assert "broke off" in run.sync(rounds=1).artifacts.get().problem
    run.sync(rounds=1)
    assert members(downloaded(run)) == FILES
    assert sum(moved) == sum(len(data) for data in FILES.values() if len(data) > 1)


@pytest.mark.parametrize("damage", [lambda data: data[:-1] + b"?", lambda data: data[:-1]], ids=["changed", "short"])
def test_a_damaged_part_is_named_and_fetched_afresh(run, checkpoint, damage):
    file = run.folder / "checkpoints/000001-0001/first"
    file.write_bytes(damage(FILES["first"]))
    assert "first" in run.sync(rounds=1).artifacts.get(stage=Artifact.Stage.PENDING).problem
    file.write_bytes(FILES["first"])
    run.sync(rounds=1)
    assert members(downloaded(run)) == FILES


def test_parts_that_lie_here_as_files_are_packed_with_no_cluster(run, checkpoint):
    """As earlier releases left them, beside a tar that it had begun."""
    checkpoint.staging.mkdir(parents=True)
    (checkpoint.staging / "manifest.json").write_bytes((run.folder / checkpoint.source / "manifest.json").read_bytes())
    for part in staging.parts(checkpoint):
        part.file.write_bytes(FILES[part.name])
    packing.path(checkpoint).write_bytes(b"another beginning")
    Artifact.objects.update(stage=Artifact.Stage.FETCHED)
    verification.verify(checkpoint.pk)
    assert members(downloaded(run)) == FILES


def test_a_large_model_is_not_read_again_to_be_stored(run, monkeypatch):
    run.finish(archive=FILES["first"])
    transfers.fetch(run.link, run.follow().artifacts.get().pk)
    monkeypatch.delattr(packing, "pack")
    assert run.sync().state == "succeeded"
    assert downloaded(run) == FILES["first"]
