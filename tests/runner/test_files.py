"""The script's files: what comes back, what stays, what can be fetched, and what a job starts from."""

import hashlib
import io
import json
import shutil
import tarfile

import pytest

from gpuportal.runner.patterns import Patterns
from tests.runner.counting import COUNTS

NAMES = ["a.csv", "logs/a.csv", "logs/deep/b.txt", "src/logs", "best.pt"]
WRITES = """
    import os, sys
    os.makedirs("data/raw set")
    for name in ("best.pt", "last.pt", "data/raw set/é.bin"): open(name, "w").write(name)
    sys.exit(int(sys.argv[1]))
    """


@pytest.mark.parametrize(
    ("patterns", "taken"),
    [
        ([], NAMES),
        (["*.csv"], ["a.csv", "logs/a.csv"]),
        (["/*.csv"], ["a.csv"]),
        (["logs"], ["logs/a.csv", "logs/deep/b.txt", "src/logs"]),
        (["logs/"], ["logs/a.csv", "logs/deep/b.txt"]),
        (["logs/*.txt", "./best.p?"], ["best.pt"]),
        (["logs/**/*.txt", "src/logs/**"], ["logs/deep/b.txt"]),
        (["!logs", "![^b].csv"], ["best.pt"]),
        (["logs/", "!deep"], ["logs/a.csv"]),
        (["*", "!logs", "b.txt"], ["a.csv", "logs/deep/b.txt", "best.pt"]),
    ],
)
def test_patterns(patterns, taken):
    assert list(filter(Patterns(patterns).takes, NAMES)) == taken


@pytest.mark.parametrize(
    ("exit_code", "archive", "field"), [(0, "model.tar.gz", "model"), (3, "outputs.tar.gz", "outputs")]
)
def test_what_the_patterns_leave_out_stays_in_the_job_folder(either_job, exit_code, archive, field):
    job = either_job(WRITES, arguments=[str(exit_code)], outputs=["*.pt", "!last.*"])
    start = job.run()
    assert start.unpack(archive) == {"best.pt": b"best.pt"}
    content = (start.folder / archive).read_bytes()
    checksum = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    assert {name: start.result[name] for name in ("model", "outputs")} == {
        "model": None,
        "outputs": None,
        field: checksum,
    }
    packed = {path: file["packed"] for path, file in start.files.items()}
    assert packed == {"best.pt": True, "last.pt": False, "data/raw set/é.bin": False}
    for name in ("last.pt", "data/raw set/é.bin"):
        assert (job.folder / "work/0001" / name).read_text() == name


def test_a_failed_script_that_wrote_nothing_has_no_archive(make_job):
    start = make_job("exit(1)").run()
    assert (start.result["outputs"], (start.folder / "outputs.tar.gz").exists()) == (None, False)


def test_a_running_scripts_files_are_listed_and_can_be_fetched(either_job, tmp_path):
    (tmp_path / "outside").write_text("not the script's")
    job = either_job(
        f"""
        import os, signal
        os.mkdir("plots"), os.mkfifo("pipe"), os.symlink({str(tmp_path)!r}, "link")
        open("plots/é.png", "w").write("a curve")
        signal.pause()
        """
    )
    start = job.start()
    start.wait_until(lambda: start.files.get("plots/é.png", {}).get("size") == 7, "the listing")
    assert list(start.files) == ["plots/é.png"]
    refused = ["absent", "plots", "pipe", "link/outside", "../../spec.json", str(tmp_path / "outside")]
    for number, path in enumerate([*refused, "plots/é.png"]):
        (job.folder / f"requests/{number}.json").write_text(json.dumps({"path": path}))
    replies = [job.folder / f"replies/{number}.json" for number in range(7)]
    start.wait_until(lambda: all(reply.exists() for reply in replies), "the replies")
    *errors, answer = (json.loads(reply.read_text()) for reply in replies)
    assert [list(error) for error in errors] == [["error"]] * 6
    assert answer == {"size": 7, "sha256": hashlib.sha256(b"a curve").hexdigest()}
    assert [path.read_text() for path in (job.folder / "replies").glob("?")] == ["a curve"]


def test_a_model_origin_is_unpacked_safely_and_counts_as_input(make_job, tmp_path):
    script = """
        import os
        print(os.environ["GPUPORTAL_START_FROM"], sorted(os.listdir()))
        print([open(name).read() for name in ("deep/weights", "best", "config")])
        open("tuned", "w")
        """
    origin = {"kind": "model", "paths": ["origin/model.tar.gz"], "label": "job 7's model"}
    job = make_job(script, files={"config": "uploaded"}, origin=origin)
    with tarfile.open(job.folder / "origin/model.tar.gz", "w:gz") as archive:
        for name, target in {"best": "deep/weights", "out": str(tmp_path), "loop": "loop"}.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        for name in ("./deep/weights", "config", "config/below", "../escaped", f"{tmp_path}/absolute", "out/through"):
            member = tarfile.TarInfo(name)
            member.size = 3
            archive.addfile(member, io.BytesIO(b"old"))
    start = job.run()
    assert start.log == "WORK ['best', 'config', 'deep', 'out', 'train.py']\n['old', 'old', 'uploaded']\n"
    assert start.model_files() == {"tuned": b""}
    assert (list(tmp_path.iterdir()), (job.folder / "work/escaped").exists()) == ([], False)


def test_a_checkpoint_origin_brings_the_scripts_files_unless_it_is_damaged(make_job):
    old = make_job(COUNTS, arguments=["3"])
    old.run()
    origin = {"kind": "checkpoint", "paths": ["origin/000000-0001-0002"], "label": "job 7's checkpoint"}
    job = make_job(COUNTS, arguments=["3"], origin=origin)
    copy = shutil.copytree(old.folder / "checkpoints/000000-0001-0002", job.folder / origin["paths"][0])
    assert job.run().model_files() == {"count": b"3", "round-3": b""}
    (copy / "files/count").write_text("7")
    job.change_spec(first_start=2)
    assert "job 7's checkpoint cannot be unpacked: files/count does not match" in job.run().result["error"]
