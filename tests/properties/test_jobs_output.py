"""A job can write anything. Its log reads the same in any pieces, and only what can be stored reaches a row."""

import contextlib
import json
import re
from pathlib import Path

import pytest
from django.db import models
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from gpuportal.doctor import terminal
from gpuportal.doctor.reading import Reading, Saved
from jobs import actions, logs
from jobs.doctoring import diagnosis, examining
from jobs.models import Artifact, Event, Examination, Job, Series, Start, Submission
from jobs.transitions import locked
from tests.properties.inputs import NUMBERS, check_storable, fewer, in_pieces, json_values, mutated, mutated_bytes
from workers import journal, records

LOGS = [
    path.read_bytes()[-3000:].decode(errors="replace")
    for path in sorted(Path(__file__).parents[1].glob("doctor/logs/*/output.log"))
]
CONTROLS = ["\r", "\b", "\x1b[A", "\x1b[9B", "\x1b[999C", "\x1b[K", "\x1b[J", "\x1b[2K", "\x1b]0;", "\x1b[", "\x1b[3F"]
printed = mutated(LOGS, [*CONTROLS, *NUMBERS, "Epoch ", "loss: ", "it/s", "Error: "], most=8).map(str.encode)

CHECKSUM = {"size": 1, "sha256": "a" * 64}
GPU = {
    "index": 0,
    "uuid": "GPU-a",
    "name": "A",
    "utilisation": 1,
    "memory_mb": 9,
    "total_mb": 10,
    "throttle": ["power"],
}
PLACE = {"epoch": 2, "epochs": 3, "step": 1, "steps": 4, "position": 2, "metrics": {"loss": 0.5}}
SAVED = {"name": "000002-0001", "epoch": 2, "size": 1, "kind": "loop", "needs": ["000001-0001"], "holds": ["model"]}
EVENTS = {
    "start": {"python": "3.11", "node": "n1", "nodes": ["n1"], "gpus": ["A"], "pool": "normal", "direct": True},
    "progress": PLACE,
    "epoch": {**PLACE, "seconds": 3},
    "pace": {**PLACE, "call": "a", "seconds": 30, "step_seconds": 20, "data_seconds": 15, "saving_seconds": 1},
    "sample": {"node": "n1", "seconds": 30, "cpus": 1, "memory_mb": 9, "gpus": [{**GPU, "foreign": [{"pid": 1}]}]},
    "packages": {"packages": {"torch": "2"}},
    "protection": {"level": "exact", "method": "loop", "reason": "a", "place": "a.py:1", "advice": "b"},
    "notice": {"text": "a"},
    "interrupted": {"cause": "time"},
    "trial": {
        "stage": "saving",
        "frameworks": {"a": "1"},
        "starts": [{"ending": "stopped", "steps": 1}],
        "save": SAVED,
    },
    **dict.fromkeys(["checkpoint", "resumed", "pruned", "damaged"], SAVED),
}


@st.composite
def damaged(draw, value):
    """With one value, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 5:
        return draw(json_values)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(damaged(value[key]))
    return copy


_sound = st.sampled_from([{"event": name, "time": 1.7e9, **fields} for name, fields in EVENTS.items()])
events = st.lists(_sound | _sound.flatmap(damaged).flatmap(damaged) | _sound.flatmap(damaged), min_size=4, max_size=20)


def read(pieces):
    """With the notes stored between the pieces, as a worker stores them."""
    saved, points, adapter = Saved(), [], NOTES
    for piece in pieces:
        reading = Reading(saved)
        points += reading.feed(piece)
        stored = adapter.dump_python(reading.save(), mode="json")
        check_storable(stored, float("inf"))
        saved = adapter.validate_python(json.loads(json.dumps(stored)))
    reading = Reading(saved)
    points += reading.finish()
    check_storable(findings := reading.findings(1))
    return repr((points, reading.progress, findings))  # in which NaN equals NaN


NOTES = TypeAdapter(Saved)


@given(printed, st.data())
def test_a_log_reads_the_same_however_it_is_cut(log, draws):
    assert read(draws.draw(in_pieces(log))) == read([log])


@given(printed | mutated_bytes(["".join(f"ab\n{control}c" for control in CONTROLS).encode()]))
def test_the_terminal_shows_no_control_and_little_more_than_it_got(output):
    shown = terminal.render(output)

    assert not re.search("[\0-\x08\x0b-\x1f\x7f]", shown)
    assert len(shown) <= len(output) + terminal.WIDTH * output.count(b"\x1b")
    assert terminal.render(shown.encode()) == shown


@given(
    damaged({"format": 1, "time": 1, "exit_code": 0, "error": "", "model": CHECKSUM, "log_size": 1}),
    damaged({"format": 1, "files": [{"path": "a/b", **CHECKSUM}]}),
)
@example({}, {"format": 1, "files": [{"path": "a\ud800", **CHECKSUM}]})
def test_a_result_or_a_manifest_is_bounded_or_unreadable(result, manifest):
    with contextlib.suppress(records.Unreadable):
        check_storable(found := records.result(json.dumps(result).encode()))
        assert not found.is_success or (type(result["exit_code"]), result["exit_code"]) == (int, 0)
    with contextlib.suppress(records.Unreadable):
        check_storable(files := records.manifest(json.dumps(manifest).encode()))
        assert not any({"", ".."} & {*path.split("/")} for path in files)


def check_rows():
    """SQLite takes what PostgreSQL would refuse, so each column's limits are checked here."""
    for model in (Job, Submission, Start, Event, Artifact, Series, Examination):
        for row in model.objects.values():
            for field in model._meta.concrete_fields:
                value, is_narrow = row[field.attname], field.get_internal_type().endswith("IntegerField")
                is_narrow &= "Big" not in field.get_internal_type()
                check_storable(value, 2**31 if is_narrow else float("inf"))
                assert not isinstance(field, models.CharField) or len(value or "") <= field.max_length, field


@pytest.mark.parametrize("trial", ["false", "true"])
@fewer(8)
@given(lines=events, log=printed)
def test_any_journal_and_log_are_stored_and_shown(alice, caplog, trial, lines, log):
    job = alice.submit(trial=trial)
    Job.objects.filter(pk=job.pk).update(state="running")
    caplog.clear()

    with locked(job.pk) as job, examining.opened(job) as exam:
        submission = job.submissions.get()
        submission.job = job
        journal.take_in(submission, "starts/0001", "\n".join(map(json.dumps, lines)).encode(), exam)
        logs.append(job, log)
        exam.read_log()
        diagnosis.while_running(exam)
        submission.save()

    assert caplog.text == ""  # the doctor logs its own faults, and goes on
    check_rows()
    for route in ("", "/metrics", "/telemetry", "/starts"):
        json.loads(alice.get(f"jobs/{job.pk}{route}").content, parse_constant=pytest.fail)
    assert job.name in alice.page(f"/jobs/{job.pk}")
    Job.objects.filter(pk=job.pk).update(state="failed")
    actions.delete(job.pk)
