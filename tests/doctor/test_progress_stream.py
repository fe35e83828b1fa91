"""The reader's results depend on the bytes alone, and its cost on their number."""

import json
import random
import time
from pathlib import Path

import pytest

from benchmarks import reader as logs
from gpuportal.doctor.progress import ProgressReader, skimming

HERE = Path(__file__).parent
SAMPLES = [path.read_bytes() for path in sorted(HERE.glob("logs/progress-*/output.log"))]
FORMATS = (HERE / "test_progress_formats.txt").read_bytes().replace(b"<CR>", b"\r").replace(b"<TAB>", b"\t")


def stored(reader):
    """Through a database that sorts keys and takes neither NaN nor NUL."""
    text = json.dumps(reader.state(), sort_keys=True, allow_nan=False, ensure_ascii=False).encode()
    assert len(text) < 100_000
    assert b"\\u0000" not in text.replace(b"\\\\", b"")
    return ProgressReader(json.loads(text))


def results(log, chance=None, sizes=(1, 2, 7, 60, 900)):
    reader, points, timings, start = ProgressReader(), [], [], 0
    while start < len(log):
        size = chance.choice(sizes) if chance else len(log)
        news = reader.feed(log[start : start + size])
        points, timings, start = points + news.points, timings + news.timings, start + size
        if chance and chance.random() < 0.2:
            assert reader.progress
            reader = stored(reader)
    before, news = reader.progress, reader.finish()
    # As text, NaN equals itself.
    return [repr(part) for part in (before, reader.progress, *points, *news.points, *timings, *news.timings)]


def mangled(chance, size):
    lines, log = b"".join([*SAMPLES, FORMATS]).splitlines(keepends=True), b""
    while len(log) < size:
        start = chance.randrange(len(lines))
        part = bytearray(b"".join(lines[start : start + chance.randint(1, 12)]) * chance.choice([1, 1, 1, 9]))
        for _ in range(chance.randint(0, 6)):
            at = chance.randrange(len(part) + 1)
            bits = [b"", b"0", b"9" * 30, b"nan", b"-", b".", b"e999", b"/0", b"\0", b"\xff", b"\r\n", b":", b" ", b","]
            part[at : at + chance.randint(0, 3)] = chance.choice(bits)
        log += part
    return log


@pytest.fixture
def early_skimming(monkeypatch):
    """Small logs then take the paths of big ones."""
    for name, value in {"LARGEST_BLOCK": 1500, "PATIENCE": 3, "LONGEST_LINE": 300, "SLOW_LINES": 5}.items():
        monkeypatch.setattr(skimming, name, value)
    monkeypatch.setattr(
        "gpuportal.doctor.progress.reader.Skimmer",
        lambda **state: skimming.Skimmer(**{"whole_lines": 30, "slow_lines": 5, "patience": 3, **state}),
    )


def test_samples_read_the_same_however_they_are_split():
    chance = random.Random(1)
    for log in SAMPLES:
        crlf = log.replace(b"\n", b"\r\n")
        assert results(log) == results(log, chance, [1, 2, 30]) == results(b"\xef\xbb\xbf" + crlf, chance)


@pytest.mark.parametrize("seed", range(3))
def test_mangled_logs_read_the_same_however_they_are_split(seed):
    chance = random.Random(seed)
    log = mangled(chance, 15_000)
    assert results(log) == results(log, chance)


@pytest.mark.parametrize("seed", range(6))
def test_skimmed_logs_read_the_same_however_they_are_split(early_skimming, seed):
    chance = random.Random(seed)
    log = mangled(chance, 20_000) + b"x" * 3000 + logs.log_of(chance.choice(logs.STYLES), 1)[:9000]
    assert results(log) == results(log, chance)


@pytest.mark.parametrize(
    "style", [logs.keras, logs.tqdm, logs.logged, logs.json_lines], ids=lambda style: style.__name__
)
def test_a_big_log_keeps_its_last_values_and_every_epoch(style):
    epochs = [epoch for epoch, _ in zip(logs.epochs_of(style), range(12), strict=False)]
    reader, short = ProgressReader(), ProgressReader()
    points = reader.feed(b"".join(epochs)).points
    short.feed(epochs[-1])
    assert (reader.progress.epoch, reader.progress.step) == (12, 500)
    assert reader.progress.metrics == short.progress.metrics
    places = [point.x for point in points + reader.finish().points]
    assert places == sorted(places)
    assert {int(x) for x in places} >= set(range(1, 13))
    if style in (logs.keras, logs.tqdm):
        assert set(places) >= set(range(1, 13))


def test_skimmed_results_stay_under_their_own_headings():
    log = b"".join(b"Epoch %d/9000\n9/9 - 1s - loss: %d.0\n" % (epoch, epoch) for epoch in range(1, 9001))
    points = ProgressReader().feed(log).points
    assert len(points) > 1000
    assert all(point.x == point.metrics["loss"] for point in points)


def test_a_short_training_after_much_other_output_is_read_whole():
    reader = ProgressReader()
    reader.feed(logs.log_of(logs.no_training, 500_000))
    points = reader.feed(b"".join(b"epoch %d loss 0.5\n" % epoch for epoch in range(1, 31))).points
    assert [point.x for point in points] == list(range(1, 31))


def test_a_fast_job_that_turns_slow_is_heard_at_once():
    reader = ProgressReader()
    reader.feed(b"".join(b"step %d loss 0.5 (20.0 it/s)\n" % step for step in range(50_000)))
    for step in range(50_000, 50_020):
        assert reader.feed(b"step %d loss 0.5 (30.0 s/it)\n" % step).timings[-1].seconds == 30


HOSTILE = [
    b"9",
    b"[",
    b"\b",
    b"\r",
    b"1\n",
    b"\x1b[",
    b"loss=1 ",
    b"epoch 1/",
    b"1%|",
    b"a ",
    b" ",
    b"a/",
    b"1:",
    "━".encode(),
]


@pytest.mark.parametrize("unit", HOSTILE)
def test_hostile_output_costs_little_time_and_memory(unit):
    reader = ProgressReader()
    began = time.process_time()
    reader.feed(unit * (1_000_000 // len(unit)))
    reader.feed(b"".join(b"\nepoch 1 " + unit * (4000 // len(unit) - cut) for cut in range(5)))
    reader = stored(reader)
    reader.feed(b"\nepoch 2 loss 0.5\n")
    assert reader.progress.metrics["loss"] == 0.5
    assert time.process_time() - began < 2


def test_the_number_of_metrics_is_bounded_and_leaves_room_for_the_loss():
    reader = ProgressReader()
    reader.feed(b"".join(b"step %d acc_%s%d=0.5\n" % (step, b"x" * 50, step) for step in range(400)))
    reader.feed(b"step 400 loss=0.25\n")
    metrics = stored(reader).progress.metrics
    assert (len(metrics), metrics["loss"]) == (100, 0.25)


def test_a_state_of_another_format_is_refused():
    with pytest.raises(ValueError, match="format 2, not 1"):
        ProgressReader({"format": 2})
