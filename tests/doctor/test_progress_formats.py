"""The lines here are model-written, in the manner of the tools that they are named after."""

import json
from pathlib import Path

import pytest

from gpuportal.doctor.progress import Progress, ProgressReader

SAMPLES = sorted(Path(__file__).with_name("logs").glob("progress-*"))

# Each case: "== name: epoch epochs step metric=value ...", where - is None, and then the log. <CR> is \r, <TAB> \t.
FORMATS = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")


def cases():
    for case in FORMATS.split("\n== ")[1:]:
        title, _, log = case.partition("\n")
        name, _, answer = title.partition(": ")
        yield pytest.param(log.replace("<CR>", "\r").replace("<TAB>", "\t").encode(), answer.split(), id=name)


@pytest.mark.parametrize("folder", SAMPLES, ids=lambda folder: folder.name)
def test_sample_logs_give_their_answers(folder):
    expected = json.loads((folder / "expected.json").read_text())
    reader = ProgressReader()
    reader.feed((folder / "output.log").read_bytes())
    found = reader.progress
    assert (found.epoch, found.epochs, found.step) == (expected["epoch"], expected["epochs"], expected["step"])
    assert found.metrics.items() >= expected["metrics"].items()


@pytest.mark.parametrize(("log", "answer"), list(cases()))
def test_other_formats_give_their_answers_and_other_output_gives_none(log, answer):
    reader = ProgressReader()
    news = reader.feed(log)
    found = reader.progress
    if answer == ["nothing"]:
        assert found == Progress()
        assert news.points == news.timings == []
        return
    assert [found.epoch, found.epochs, found.step] == [None if word == "-" else int(word) for word in answer[:3]]
    values = {**found.metrics, "STEP": found.step_seconds, "EPOCH": found.epoch_seconds, "LEFT": found.seconds_left}
    expected = {name: float(value) for name, value in (word.split("=") for word in answer[3:])}
    assert {name: values.get(name) for name in expected} == pytest.approx(expected, rel=0.01), values
