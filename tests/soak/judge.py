"""Decide what went wrong with a job, from evidence alone. No I/O."""

import hashlib
import io
import itertools
import json
import math
import re
import tarfile
import zlib
from dataclasses import dataclass, field

from tests.stack.harness import FINISHED, unpack

LOST, DOUBLE, WRONG, CORRUPT = COUNTS = ("jobs lost", "double submissions", "wrong outcomes", "corrupt artifacts")
CLUSTER_DISK_FULL = "cluster's disk full"
# A start on a lost node runs on until the node is back, which no portal can prevent.
STRAGGLER_SECONDS = 60

_FROM_ZERO = re.compile(r"from (the beginning|zero|scratch)")


@dataclass(frozen=True)
class Hit:
    """A fault that took effect. `aimed` is false where it struck all jobs alike."""

    kind: str
    began: float
    ended: float
    aimed: bool = True


@dataclass
class Story:
    """All that is known of one job. Only `shown`, `events`, `log` and `model` are the portal's word."""

    workload: object
    id: int | None = None
    shown: dict | None = None
    events: list = field(default_factory=list)
    log: str = ""
    model: bytes | None = None

    ledger: list = field(default_factory=list)  # what the script wrote down as it ran
    records: list = field(default_factory=list)  # the schedulers' own
    hits: list = field(default_factory=list)
    misses: list = field(default_factory=list)  # (time, why): faults that were aimed at it, and do not count
    cancelled: bool = False
    first_end: str | None = None
    rests: list = field(default_factory=list)  # (state, from, to): the portal said that it was not running
    changes: list = field(default_factory=list)  # (time, what the ledger must show in later starts)
    damage: list = field(default_factory=list)  # (time, checkpoint): a start had to pass over it
    seen: list = field(default_factory=list)  # (count, text): found while the soak ran

    @property
    def steps(self):
        return [line for line in self.ledger if line["event"] == "step"]

    def was_hit(self, kind, began, ended):
        return any(hit.kind == kind and hit.began <= ended and hit.ended >= began for hit in self.hits)


def verdicts(story):
    """Pairs of a count and a sentence."""
    found = list(story.seen)
    found += [(LOST, text) for text in (*_unfinished(story), *_setbacks(story))]
    found += [(DOUBLE, text) for text in _doubles(story)]
    found += [(WRONG, text) for text in (*_wrong_end(story), *_wrong_starts(story), *_untold_damage(story))]
    garbled = [line["error"] for line in story.ledger if line["event"] == "garbled"]
    return found + [(CORRUPT, f"The script was given damaged files: {error}") for error in garbled]


def artifact_fault(listed, content):
    """What is wrong with a download, if anything is."""
    if (len(content), hashlib.sha256(content).hexdigest()) != (listed["size"], listed["sha256"]):
        return "is not the file that was listed"
    try:
        files = unpack(content)
        if listed["kind"] != "checkpoint":
            return None
        manifests = [name for name in files if name.count("/") == 1 and name.endswith("/manifest.json")]
        for manifest in manifests:
            for entry in json.loads(files[manifest])["files"]:
                data = files[manifest.removesuffix("manifest.json") + entry["path"]]
                if (len(data), hashlib.sha256(data).hexdigest()) != (entry["size"], entry["sha256"]):
                    return f"holds a {entry['path']} that does not match its manifest"
    except (tarfile.TarError, zlib.error, EOFError, OSError, KeyError, ValueError) as error:
        return f"cannot be unpacked whole: {error!r}"
    return None if manifests else "has no manifest"


def _unfinished(story):
    if story.shown is None:
        yield "The portal no longer knows it."
    elif story.shown["state"] not in FINISHED:
        yield f"It was still {story.shown['state']} at the deadline. {story.shown['reason']}"


def _setbacks(story):
    """A start may lose the interval under way, and the one whose checkpoint was still being stored."""
    excuses = sum(bool(_FROM_ZERO.search(event["text"])) for event in story.events)
    latest = {}
    for line in story.steps:
        before = latest.get(line["start"]) or next(reversed(latest.values()), line)
        latest[line["start"]] = line
        if line["step"] == 0 and before["step"] > story.workload.interval and (excuses := excuses - 1) < 0:
            yield f"It went from step {before['step']} back to zero in {line['start']}, and nothing says so."
            continue
        damaged = sum(moment < line["time"] for moment, _ in story.damage)
        allowed = (2 + damaged) * story.workload.interval - 1
        unsaved = story.was_hit(CLUSTER_DISK_FULL, before["time"] - 15, line["time"])
        if before["step"] - line["step"] > allowed and not unsaved:
            yield f"It went from step {before['step']} back to {line['step']} in {line['start']}."


def _doubles(story):
    for first, second in itertools.combinations(sorted(story.records, key=lambda record: record.submitted), 2):
        if first.token == second.token:
            yield f"{first} and {second} both carry the token {first.token}."
        elif second.submitted < first.ended:
            yield f"{second} was submitted while {first} was live."


def _wrong_end(story):
    if story.shown is None or (state := story.shown["state"]) not in FINISHED:
        return
    workload = story.workload
    expected = "cancelled" if story.cancelled else "failed" if workload.exit_code else "succeeded"
    if story.first_end not in (None, state):
        yield f"It was {story.first_end}, and then {state}."
    for record in story.records:
        if record.ended == math.inf:
            yield f"It is {state}, but {record} is still in the queue."
    if state != expected:
        yield f"It is {state}, and should be {expected}. {story.shown['reason']}"
    elif state != "cancelled":
        if story.shown["exit_code"] != workload.exit_code:
            yield f"Its exit code is {story.shown['exit_code']}, not {workload.exit_code}. {story.shown['reason']}"
        if f"answer {workload.answer}\n" not in story.log:
            yield f"Its log lacks the right answer, and ends {story.log[-200:]!r}."
        if state == "succeeded" and not _holds(story.model, workload.model()):
            yield "Its model is missing, or does not hold the right answer."


def _holds(archive, wanted):
    try:
        with tarfile.open(fileobj=io.BytesIO(archive or b"")) as files:
            return all(files.extractfile(name).read() == content for name, content in wanted.items())
    except (tarfile.TarError, zlib.error, EOFError, OSError, KeyError):
        return False


def _wrong_starts(story):
    known = set()
    for line in story.steps:
        is_new = line["start"] not in known
        known.add(line["start"])
        for state, since, till in story.rests:
            if since + (0 if is_new else STRAGGLER_SECONDS) < line["time"] < till:
                yield f"It ran in {line['start']} while it was {state}."
                return
        wanted = {name: value for moment, new in story.changes if moment < line["time"] for name, value in new.items()}
        if is_new and (ignored := {name: line[name] for name in wanted if line[name] != wanted[name]}):
            yield f"It was resumed with {wanted}, but {line['start']} had {ignored}."


def _untold_damage(story):
    for _, name in story.damage:
        if not any(name in event["text"] and event["kind"] == "notice" for event in story.events):
            yield f"A start passed over checkpoint {name}, and the timeline does not say so."
