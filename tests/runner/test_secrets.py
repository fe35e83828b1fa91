import json

import pytest

from gpuportal.runner.masking import Filter, Mask
from tests.runner.harness import HELD

SECRETS = {"TOKEN": "hf_it's/$é\"9x8y7z6w", "KEY": "-----BEGIN-----\n{\n9x8y7z6w+AAAA\n", "SHORT": "abca"}

PRINTS = """
import json, os, subprocess, sys, urllib.parse
for name in ("TOKEN", "KEY"):
    value = os.environ[name]
    print(value, [value], value.encode(), json.dumps(value), urllib.parse.quote(value), *value.splitlines())
    for locale in ("C", "C.UTF-8"):
        subprocess.run(["bash", "-xc", f'a="${name}"; export -p; env'], env={**os.environ, "LC_ALL": locale})
open("seen", "w").write(json.dumps({name: os.environ[name] for name in ("TOKEN", "KEY", "SHORT")}))
raise ValueError(os.environ["TOKEN"])
"""

LOOP = """
import os
from os import environ
class Model:
    def backward(self): pass
model = Model()
header = {"Authorization": "Bearer " + os.environ["TOKEN"]}
total = 0
for epoch in range(3):
    model.backward()
    total += len(environ["UNUSED"])
    print("epoch", epoch, header["Authorization"][7], total)
"""


def give(job, values, **spec):
    (job.folder / "secrets.json").write_text(json.dumps(values))
    job.change_spec(secrets=list(values), **spec)
    return job


def test_a_stream_is_masked_wherever_it_is_cut():
    mask = Mask({**SECRETS, "LONGER": "abcabc"})
    data = f"hf ababca abcabc {SECRETS['TOKEN']}{SECRETS['KEY']}abca.hf_it".encode()
    expected = b"hf ab[secret SHORT] [secret LONGER] [secret TOKEN][secret KEY]\n[secret SHORT].hf_it"
    cuts = [[data[:at], data[at:]] for at in range(len(data))] + [[bytes([byte]) for byte in data]]
    for pieces in cuts:
        stream = Filter(mask)
        assert b"".join(map(stream.feed, pieces)) + stream.end() == expected


def test_a_progress_bar_is_not_held_back():
    stream, token = Filter(Mask(SECRETS)), SECRETS["TOKEN"].encode()
    assert stream.feed(b"\r 5% [1it/s]") == b"\r 5% [1it/s]"
    assert [stream.feed(b"\repoch"), stream.pause(), stream.pause(), stream.feed(b"s")] == [b"\repoc", b"h", b"", b"s"]
    slowly = b"".join(stream.feed(bytes([byte])) + stream.pause() for byte in token)
    assert (slowly, stream.feed(token[:-1]), stream.end()) == (b"hf[secret TOKEN]", b"", b"[secret]")


def test_the_script_gets_each_and_its_log_shows_none(make_job):
    start = give(make_job(PRINTS), SECRETS).run()
    assert json.loads(start.unpack("outputs.tar.gz")["seen"]) == SECRETS
    assert "ValueError: [secret TOKEN]\n" in start.log
    assert [line for line in start.log.splitlines() if "9x8y7z6w" in line] == []


def test_the_runners_own_words_are_masked(make_job):
    start = give(make_job("", command=["no-9x8y7z6w"]), {"TOKEN": "9x8y7z6w"}).run()
    assert start.result["error"].endswith("'no-[secret TOKEN]'")
    script = """
    from gpuportal import epochs
    held = {"9x8y7z6w": (number for number in range(9))}
    for epoch in epochs(2, held=held):
        next(held["9x8y7z6w"])
    """
    journal = json.dumps(give(make_job(script), {"TOKEN": "9x8y7z6w"}).run().events())
    assert "[secret TOKEN]" in journal and "9x8y7z6w" not in journal


def test_a_missing_file_is_named(make_job):
    assert "the secret TOKEN is not in the job folder" in make_job("", secrets=["TOKEN"]).run().result["error"]


@pytest.mark.full
def test_a_checkpoint_holds_variables_but_does_not_bring_back_a_replaced_secret(make_job):
    job = give(make_job(LOOP), {"TOKEN": "old-9x8y7z6w", "UNUSED": "5v4u3t2s"}, code="old")
    assert HELD in job.evict("epoch", times=2, checkpoint=1).log
    stored = b"".join(path.read_bytes() for path in (job.folder / "checkpoints").rglob("*") if path.is_file())
    assert (b"old-9x8y7z6w" in stored, b"5v4u3t2s" in stored) == (True, False)
    start = give(job, {"TOKEN": "new-9x8y7z6w", "UNUSED": "5v4u3t2s"}, code="new").run()
    assert start.positions("resumed") and start.log.endswith("epoch 2 n 24\n")
