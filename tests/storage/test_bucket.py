import hashlib
import io
import os
import socket
import tempfile
import tracemalloc

import pytest
from django.core.management import CommandError, call_command

from jobs import actions, bucket, storage
from tests.cli.serving import add_artifact

pytestmark = pytest.mark.slow

CHECKPOINT = "checkpoint-000002-0001.tar"


def test_a_large_file_goes_and_comes_in_pieces(store, alice, tmp_path, monkeypatch):
    size, large = 96 << 20, tmp_path / "large"
    with large.open("wb") as file:
        file.truncate(size - 4)
        file.seek(0, os.SEEK_END)
        file.write(b"last")
    artifact = add_artifact(alice.submit(), b"")
    route = f"/api/v1/jobs/{artifact.job_id}/artifacts/model.tar.gz"
    alice.api.get(route).getvalue()  # so that no import is counted
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    tracemalloc.start()
    try:
        storage.keep(artifact.file.name, large)
        sending = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        assert sum(map(len, alice.api.get(route))) == size
        serving = tracemalloc.get_traced_memory()[1] - before
    finally:
        tracemalloc.stop()
    assert sending < size * 0.7 and serving < 4 << 20
    assert alice.api.get(route, headers={"Range": "bytes=-5"}).getvalue() == b"\0last"
    assert not storage.local(artifact.file.name).exists()
    assert store.object(artifact.file.name).content_encoding is None


def test_a_reader_seeks_and_goes_on_after_a_break(store):
    data = os.urandom(2 << 20)
    storage.upload("1/a", io.BytesIO(data))
    storage.upload("1/empty", io.BytesIO())
    with storage.read("1/a") as file, storage.read("1/empty") as empty:
        for offset in (0, 100_000, 1_500_000, 7, len(data) - 3, len(data) + 1):
            file.seek(offset)
            assert file.read(20_000) == data[offset : offset + 20_000]
        file.seek(0)
        begun = file.read(10)
        file.raw._body._raw_stream._connection.sock.shutdown(socket.SHUT_RDWR)
        assert (begun + file.read(), empty.read()) == (data, b"")
        storage.upload("1/a", io.BytesIO(data[::-1]))
        file.seek(0)
        with pytest.raises(storage.Unavailable):  # rather than join two files
            file.read()


def test_only_a_missing_object_counts_as_a_missing_file(store):
    with pytest.raises(FileNotFoundError):
        storage.read("1/none")
    for changes, said in (({"BUCKET": "other"}, "has no bucket"), ({"SECRET_KEY": "wrong"}, "refuses the portal's")):
        store.use(**changes)
        for call in (lambda: storage.read("1/none"), lambda: storage.upload("1/a", io.BytesIO(b"a"))):
            with pytest.raises(storage.Unavailable) as raised:
                call()
            assert said in raised.value.strerror


def test_the_machines_own_aws_settings_lead_nowhere(store, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        own = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "http_proxy"):
            monkeypatch.setenv(name, own)
        others = {"AWS_DEFAULTS_MODE": "auto", "AWS_PROFILE": "none", "AWS_SESSION_TOKEN": "stale", "no_proxy": ""}
        for name, value in others.items():
            monkeypatch.setenv(name, value)
        fresh = bucket.Bucket(store.given)
        fresh.put("1/a", io.BytesIO(b"a"))
        with fresh.open("1/a") as file:
            assert file.read() == b"a"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.job(keep_checkpoints=2)
def test_a_job_outlasts_an_outage_at_each_step(store, run, alice, committing):
    with store.away():
        run.checkpoint(2)
        assert "will try again: The artifact store cannot be reached." in run.sync(rounds=4).artifacts.get().problem
    assert run.sync(rounds=1).checkpoint_epoch == 2
    storage.sweep()  # the failed attempts asked for that name's removal
    assert store.names() == [f"{run.job_id}/{CHECKPOINT}"] and not storage.local(str(run.job_id)).exists()

    run.post("pause")
    run.leave()
    run.post("resume", cluster="practice-htcondor")
    with store.away():
        assert (run.submit().state, "store cannot be reached" in run.job.reason) == ("submitting", True)
        assert "store cannot be reached" in alice.refusal(503, start_from=run.job_id)
        refused = run.get(f"artifacts/{CHECKPOINT}")
        assert (refused.status_code, "Try again" in refused.json()["detail"]) == (503, True)
        assert alice.browser.get(f"/jobs/{run.job_id}/artifacts/{CHECKPOINT}").status_code == 503
    assert run.submit().state == "queued"
    assert (run.folder / "checkpoints/000002-0001/weights").read_bytes() == b"ww"
    heir = alice.submit(start_from=run.job_id)

    run.checkpoint(3, start=2)
    run.checkpoint(4, start=2)
    run.finish(2)
    with committing():
        assert run.sync(rounds=1).state == "succeeded"
    assert len(store.names()) == 3 and f"{run.job_id}/{CHECKPOINT}" not in store.names()
    assert run.get("artifacts/model.tar.gz").getvalue() == b"model"

    with store.away():
        with committing():
            actions.delete(run.job_id)
        storage.sweep()
    assert len(store.names()) == 3
    storage.sweep()
    assert store.names() == [] and list(storage._notes().iterdir()) == []
    origin = heir.origin_files.get().blob
    assert hashlib.sha256(origin.path.read_bytes()).hexdigest() == origin.sha256


def test_a_removal_waits_for_its_transaction_and_is_forgotten_with_it(store, alice, committing):
    kept = add_artifact(alice.submit(), b"kept").file.name
    for name in (kept, "1/gone"):
        storage.upload(name, io.BytesIO(b"data"))
    with committing():
        storage.remove("1/gone")
        assert "1/gone" in store.names()
    storage.expect_removal([kept])  # and its row stays, as after a rollback
    storage.sweep()
    assert store.names() == [kept]


def test_artifacts_of_the_folder_still_open_and_can_be_moved_both_ways(store, alice, settings):
    job = alice.submit()
    model, damaged = add_artifact(job, b"model"), add_artifact(job, b"saved", CHECKPOINT, "checkpoint")
    storage.local(damaged.file.name).write_bytes(b"other")

    def served():
        return alice.get(f"jobs/{job.pk}/artifacts/model.tar.gz").getvalue()

    assert served() == b"model"
    with store.away(), pytest.raises(CommandError, match="cannot be reached"):
        call_command("move_artifacts")
    with pytest.raises(CommandError, match=r"Moved 1 artifacts.* 1 were left"):
        call_command("move_artifacts")
    assert (served(), storage.local(model.file.name).exists()) == (b"model", False)
    assert storage.local(damaged.file.name).exists()
    call_command("move_artifacts", "--to-folder")
    settings.S3 = {}
    assert served() == b"model"
