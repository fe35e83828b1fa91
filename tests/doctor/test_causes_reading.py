import json
import random
import time
from pathlib import Path

import pytest

from gpuportal.doctor.causes import CauseReader
from gpuportal.doctor.causes.rules import BY_NAME, RULES
from gpuportal.doctor.causes.wording import TEXTS

LOGS = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("logs/*/output.log"))]
ODDITIES = [
    b"\r",
    b"\r\n",
    b"\r\0\n",
    b"\0",
    b"\xff\xed\xa0\x80",
    b"\x1b[2K",
    b"\x1b[",
    b"\x08" * 50,
    b"quota 7 " * 700,
]
STEP = b"2025-04-09 11:03:01,204 - INFO - Epoch [1][%d/2210] lr: 1.000e-03, time: 0.421, memory: 5120, loss: 2.8814\n"
WARNING = (
    b"2025-04-09 11:02:04.%06d: W tensorflow/bfc.cc:296] Allocator (GPU_0_bfc) ran out of memory trying to allocate\n"
)


def stored(reader):
    """As jsonb keeps it."""
    text = json.dumps(reader.state(), sort_keys=True, ensure_ascii=False)
    assert "\\u0000" not in text
    return json.loads(text.encode())


@pytest.mark.parametrize("seed", range(20))
def test_the_split_makes_no_difference(seed):
    chance = random.Random(seed)
    log = b"".join(chance.choice(chance.choice([LOGS, LOGS, ODDITIES])) for _ in range(12))
    whole, pieces = CauseReader(), CauseReader()
    whole.feed(log)
    position = 0
    while position < len(log):
        size = chance.choice([1, 2, 7, 60, 300, 3000])
        pieces.feed(log[position : position + size])
        position += size
        if chance.random() < 0.3:
            pieces.findings(1)
        if chance.random() < 0.3:
            pieces = CauseReader(stored(pieces))
    assert stored(pieces) == stored(whole)
    for exit_code in (None, 0, 1, 137):
        assert pieces.findings(exit_code) == whole.findings(exit_code)


@pytest.mark.parametrize("seed", range(10))
def test_repeated_lines_count_as_they_do_one_by_one(seed):
    chance = random.Random(seed)
    kinds = chance.sample([line for log in LOGS for line in log.splitlines(keepends=True)], seed % 4)
    kinds.append(WARNING % 1 if seed % 3 else b"cuda:1 step 1: loss 1.1\n")
    lines = [chance.choice(kinds).replace(b"1", b"%d" % chance.randrange(20)) for _ in range(200)]
    whole, pieces = CauseReader(), CauseReader()
    whole.feed(b"".join(lines))
    for line in lines:
        pieces = CauseReader(pieces.state())
        pieces.feed(line)
    assert stored(pieces) == stored(whole)


def test_the_state_is_small():
    reader = CauseReader()
    reader.feed(b"".join(log.replace(b"\n", b" " + b"x" * 900 + b"\n") for log in LOGS) + b"y" * 1_000_000)
    assert reader.state()["format"] == 1
    assert len(json.dumps(reader.state())) < 30_000


def test_a_state_of_another_format_starts_afresh():
    assert CauseReader({"format": 2, "sightings": 7}).state() == CauseReader().state()


def test_rules_have_their_own_names_and_a_text():
    assert len(BY_NAME) == len(RULES)
    assert {rule.cause for rule in RULES} == {"", *TEXTS}


def seconds(log):
    began = time.process_time()
    reader = CauseReader()
    reader.feed(log)
    reader.findings(1)
    return time.process_time() - began


@pytest.mark.parametrize(
    "piece",
    [
        b"a",
        b" ",
        b"1",
        b"\r",
        b"\x08",
        b"\x1b[",
        b"[1] ",
        b"a.",
        b"OSError: ",
        b"CUDA error ",
        b"loss ",
        b"load checkpoint",
    ],
)
def test_hostile_lines_cost_no_more_than_their_length(piece):
    line = (piece * 2000)[:2000] + b" error loss memory exceeded No such file or directory %d\n"
    assert seconds(piece * (300_000 // len(piece))) < 1
    assert seconds(b"".join(line % 10**number for number in range(20))) < 1


@pytest.mark.full
@pytest.mark.parametrize(("line", "megabytes_a_second"), [(STEP, 80), (WARNING, 20)], ids=["ordinary", "warnings"])
def test_speed(line, megabytes_a_second):
    log = b"".join(line % number for number in range(100_000))
    assert len(log) / 1e6 / min(seconds(log) for _ in range(3)) > megabytes_a_second
