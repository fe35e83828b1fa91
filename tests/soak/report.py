"""Print what a soak found."""

import collections
import time
from datetime import datetime

from tests.soak import judge


def report(soak):
    """Returns whether it passed."""
    stories = [job.story for job in soak.crowd.jobs]
    counts = collections.Counter()
    for story in stories:
        if verdicts := judge.verdicts(story):
            _tell(story, verdicts, soak.began)
        found = [count for count, _ in verdicts]
        counts.update([count for count in found if count in (judge.DOUBLE, judge.CORRUPT)])
        counts.update({*found} & {judge.LOST, judge.WRONG})

    took = collections.Counter(hit.kind for hit in soak.hits)
    print(f"\n{'fault':30}{'took effect':>12}{'missed':>8}")
    for kind in soak.options.kinds:
        print(f"{kind.name:30}{took[kind.name]:12}{soak.misses[kind.name]:8}")
    print(f"{'all':30}{took.total():12}{soak.misses.total():8}\n")

    ends = collections.Counter(story.shown["state"] if story.shown else "gone" for story in stories)
    on = collections.Counter(record.scheduler for story in stories for record in story.records)
    figures = {
        "seed": soak.options.seed,
        "jobs": _breakdown(ends),
        "jobs hit": sum(bool(story.hits) for story in stories),
        "jobs hit by an aimed fault": sum(any(hit.aimed for hit in story.hits) for story in stories),
        "scheduler jobs": _breakdown(on),
        "starts": sum(len({line["start"] for line in story.ledger}) for story in stories),
        "artifacts checked": sum(job.downloads for job in soak.crowd.jobs),
        "resumed by their users": _breakdown(collections.Counter(soak.crowd.resumed)),
        **{count: counts[count] for count in judge.COUNTS},
        "wall time": f"{time.time() - soak.began:.0f} s",
    }
    for name, value in figures.items():
        print(f"{name:30}{value}")

    errors = [*dict.fromkeys(soak.errors)]
    if untried := sorted(soak.planned - {*took}):
        errors.append(f"These never took effect: {', '.join(untried)}.")
    for error in errors:
        print(f"\nThe soak is incomplete. {error}")
    return not errors and not counts.total()


def _breakdown(counter):
    parts = ", ".join(f"{count} {name}" for name, count in counter.most_common())
    return f"{counter.total()} ({parts})" if parts else "0"


def _tell(story, verdicts, began):
    print(f"\nJob {story.id}: {story.workload}")
    for count, text in verdicts:
        print(f"  {count.upper()}: {text}")
    lines = [(datetime.fromisoformat(event["time"]).timestamp(), "portal", event["text"]) for event in story.events]
    for hit in story.hits:
        text = f"{hit.kind}{'' if hit.aimed else ', for all jobs'}, until {hit.ended - began:.1f} s"
        lines.append((hit.began, "FAULT", text))
    lines += [(moment, "fault", f"one that missed: {why}") for moment, why in story.misses]
    lines += [(record.submitted, "queue", f"{record}, until {record.ended - began:.0f} s") for record in story.records]
    starts = collections.defaultdict(list)
    for line in story.steps:
        starts[line["start"]].append(line)
    for name, steps in starts.items():
        chirp = "" if steps[0].get("chirp", True) else " without chirp"
        text = f"{name}{chirp} ran steps {steps[0]['step']} to {steps[-1]['step']}"
        lines.append((steps[0]["time"], "script", f"{text}, the last at {steps[-1]['time'] - began:.1f} s"))
    for moment, source, text in sorted(lines):
        print(f"  {moment - began:6.1f} s  {source:7}{text}")
