import hashlib
import io
import random

import pytest

from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.folders import JobFolders, Survey
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.sending import Cargo

DATA = random.Random(1).randbytes(3_000_001)
SHA256 = hashlib.sha256(DATA).hexdigest()
PATH = "checkpoints/-a b/é $(x)'\n"


class Counted(io.BytesIO):
    taken = 0

    def read(self, size):
        piece = super().read(size)
        self.taken += len(piece)
        return piece


def send(data=DATA, path=PATH):
    content = Counted(data)
    return JobFolders(LocalTransport()).send("jobs/a", [Cargo(path, content, len(DATA), SHA256)]), content.taken


def leave(home, path, data):
    (home / "jobs/a" / path).parent.mkdir(parents=True, exist_ok=True)
    (home / "jobs/a" / path).write_bytes(data)


def test_a_file_is_sent_once_and_again_only_if_it_is_damaged(home):
    assert send() == (False, len(DATA))
    assert send() == (False, 0)
    leave(home, PATH, DATA[::-1])
    assert send() == (True, len(DATA))
    assert (home / "jobs/a" / PATH).read_bytes() == DATA


def test_a_broken_transfer_goes_on_where_it_stopped(home):
    leave(home, f"sending/{SHA256}", DATA[:2_000_000])
    assert send() == (False, 1_000_001)
    assert (home / "jobs/a" / PATH).read_bytes() == DATA


def test_a_wrong_part_never_takes_the_files_name(home):
    leave(home, f"sending/{SHA256}", b"wrong")
    with pytest.raises(Unreachable, match="checksum"):
        send()
    with pytest.raises(Refused, match="checksum"):
        send(DATA[::-1])
    assert not (home / "jobs/a" / PATH).exists()
    assert send() == (False, len(DATA))


@pytest.mark.parametrize("path", ["../x", "/x", ""])
def test_nothing_is_written_outside_the_folder(home, path):
    with pytest.raises(Refused):
        send(path=path)


def test_a_survey_lists_plain_files_and_follows_no_link(home):
    folders = JobFolders(LocalTransport())
    assert folders.survey("jobs/a") is None
    leave(home, PATH, b"abc")
    (home / "jobs/a/link").symlink_to(home)
    assert [(entry.path, entry.size) for entry in folders.survey("jobs/a").entries] == [(PATH, 3)]
    assert folders.survey("jobs/a", "work") == folders.survey("jobs/a", "link") == Survey([], whole=True)
    assert folders.measure("jobs/a", {PATH: 10**9, "link": 1}) == {PATH: (3, hashlib.sha256(b"abc").hexdigest())}


def test_a_survey_that_is_cut_short_says_so(home, monkeypatch):
    monkeypatch.setattr("gpuportal.schedulers.folders.SURVEY_BYTES", 100)
    for number in range(9):
        leave(home, f"work/{number}", b"")
    survey = JobFolders(LocalTransport()).survey("jobs/a")
    assert (len(survey.entries), survey.whole) == (3, False)


def test_many_small_files_take_few_calls_each_way(home, tmp_path):
    class Counting(LocalTransport):
        calls = 0

        def _open(self, seconds):
            self.calls += 1
            return super()._open(seconds)

    transport = Counting()
    files = {f"{PATH}/{number}": b"x" * number for number in range(60)}
    cargo = [Cargo(path, io.BytesIO(data), len(data), hashlib.sha256(data).hexdigest()) for path, data in files.items()]
    JobFolders(transport).send("jobs/a", cargo)
    assert transport.calls == 6
    targets = [(path, tmp_path / f"{len(data)}.part", len(data)) for path, data in files.items()]
    for _ in range(2):
        JobFolders(transport).fetch_all("jobs/a", targets)
    assert transport.calls == 8
    assert {path: target.read_bytes() for path, target, _ in targets} == files
