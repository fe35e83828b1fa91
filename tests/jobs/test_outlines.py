"""A long line is charted from its outline, and shows what its points would."""

import random

import pytest

from jobs import outlines, series


@pytest.fixture
def job(alice, monkeypatch):
    monkeypatch.setattr(outlines, "MOST_BLOCKS", 20)
    monkeypatch.setattr(outlines, "FEWEST_BLOCKS", 4)
    return alice.submit()


def check(row):
    whole, line = series.points(row), series.line(row, 10**6)
    assert line == [point for point in whole if point in {*line}]
    assert (line[0], line[-1]) == (whole[0], whole[-1])
    known = [y for _, y in whole if y is not None]
    assert {min(known), max(known)} <= {y for _, y in line} if known else True
    return line


def outline_of(job):
    (path,) = job.data_folder.glob("*.outline-*")
    return path


@pytest.mark.parametrize("seed", range(4))
def test_ends_and_extremes_stay_and_replaced_points_go(job, seed):
    chance, x = random.Random(seed), 0
    for _ in range(30):
        x -= chance.choice([0, 0, 0, 3, 40, 300])
        steps = chance.choice([[1], [0, 1], [0, 0, 0, 0.5]])
        values = [None if chance.random() < 0.2 else chance.random() for _ in range(chance.randint(1, 120))]
        series.append(job, {"loss": [(x := x + chance.choice(steps), y) for y in values]})
        check(job.series.get())


def test_every_peak_stays_and_few_points_are_read(job, monkeypatch):
    peaks = {x: 100.0 + x for x in range(7, 5000, 600)}
    series.append(job, {"loss": [(x, peaks.get(x, 1.0)) for x in range(5000)]})
    counts, read = [], outlines.read
    monkeypatch.setattr(outlines, "read", lambda row, first, count: counts.append(count) or read(row, first, count))
    assert peaks.items() <= {*series.line(job.series.get(), 100)}
    assert sum(counts) <= 256
    assert len(series.read(job)["loss"]) == 5000


def test_an_outline_that_is_missing_short_or_ahead_of_its_row_is_mended(job):
    series.append(job, {"loss": [(x, x % 7) for x in range(700)]})
    row = job.series.get()
    line, whole = check(row), outline_of(job).read_bytes()
    path = outline_of(job)
    for damage in (path.unlink, lambda: path.write_bytes(whole[:100])):
        damage()
        assert (check(row), path.read_bytes()) == (line, whole)

    series.append(job, {"loss": [(x, 99.0) for x in range(700, 1000)]})
    row.save()  # as if that transaction had failed, or a backup had copied the files after the rows
    assert check(row) == line
    series.append(job, {"loss": [(x, 1.0) for x in range(700, 1000)]})
    assert 99 not in dict(check(job.series.get())).values()
