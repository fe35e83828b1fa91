"""Why a job is still queued, and what would start it sooner. The text has no ages, so it rarely changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gpuportal.doctor import waiting_reasons
from gpuportal.doctor.findings import Finding, Remedy
from gpuportal.doctor.waiting_reasons import NO_MATCH, WAIT, Reason

START_FAILURE = "start-failure"
MOST_REMEDIES = 6
START_STEP_SECONDS = 600

Changes = Mapping[str, str | int | list[str]]

_SIZES = {"nodes": "nodes", "gpus": "GPUs", "cpus": "CPUs", "memory_mb": "memory", "disk_mb": "disk", "minutes": "time"}
_OPTIONS = {
    "gpu_model": "GPU model",
    "gpu_memory_mb": "least GPU memory",
    "gpu_capability": "least capability",
    "requirements": "requirements",
    "slurm_account": "account",
    "qos": "QOS",
    "constraint": "constraint",
    "reservation": "reservation",
    "exclude": "excluded nodes",
    "exclusive": "exclusive node",
}
_CLOSED = {
    "down": "down or drained",
    "reserved": "reserved for some of the time that this job asks for",
    "maintenance": "due for maintenance before this job's time limit would end",
}
_CLOSED_TITLES = {
    "down": "The machines that match this job are down or drained.",
    "reserved": "The machines that match this job are reserved.",
    "maintenance": "This job could not end before a maintenance window.",
}


@dataclass(frozen=True)
class Counts:
    """Of GPUs, or of machines for a job that asks for none. `stranded` ones are unused, but `short` of sizes."""

    matching: int = 0
    free: int = 0
    stranded: int = 0
    short: Sequence[str] = ()
    closed: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Option:
    """A change that the form accepts. `unlisted`: it also reaches machines that were not counted."""

    changes: Changes
    counts: Counts
    risk: str = ""
    unlisted: bool = False


@dataclass(frozen=True)
class Situation:
    """`asked` has the job's fields, as `changes` name them. `counts` is None where the machines are not known.

    `permitted` are changes that meet the limit which `reason` names. `unmet` are clauses that no machine meets.
    """

    asked: Mapping[str, object]
    reason: str = ""
    start: int | None = None
    counts: Counts | None = None
    options: Sequence[Option] = ()
    permitted: Sequence[Changes] = ()
    unmet: Sequence[str] = ()
    unlisted: bool = False


def diagnose(situation: Situation, overdue: bool) -> Finding | None:
    """Until a job is `overdue`, only what no waiting would cure is told."""
    reason, counts = waiting_reasons.explain(situation.reason), situation.counts
    if counts and not counts.matching and reason and reason.cause == WAIT and reason.about_machines:
        counts = None  # the scheduler has found machines that match, and it knows better
    if reason and reason.cause == NO_MATCH and reason.about_machines and counts and not counts.matching:
        return _no_match(situation)
    if reason and (reason.cause != WAIT or not reason.about_machines):
        return _by_reason(situation, reason) if overdue or reason.lasts else None
    if counts and not counts.matching:
        return _no_match(situation) if overdue or not situation.unlisted else None
    return _busy(situation, reason, counts) if overdue else None


def thrown_back(reason: str, nodes: Sequence[str], elsewhere: Changes) -> Finding:
    """`elsewhere` are the changes that avoid the nodes, if any."""
    where = f" on {_joined(nodes[:3])}" if nodes else ""
    said = f"The scheduler says: {reason.rstrip('.')}." if reason else "The scheduler gives no reason."
    if any(word in reason.lower() for word in ("singularity", "apptainer", "docker", "container", "image")):
        title = "This job's container does not start, so the job keeps going back to the queue."
        advice = "Check that the image runs on the login node, then correct it or choose another environment."
    else:
        title = "This job keeps being given a machine, and thrown back before it starts."
        advice = "Send the scheduler's reason and this job's id to the site's staff."
    evidence = f"Its last tries{where} all ended before the script began. {said}"
    if not elsewhere:
        return Finding(START_FAILURE, False, title, evidence, advice)
    remedy = Remedy(f"Resubmit on {'another node' if len(nodes) == 1 else 'other nodes'}", elsewhere)
    return Finding(START_FAILURE, False, title, evidence, f"{advice} The fault may also be the node's.", (remedy,))


def _by_reason(situation: Situation, reason: Reason) -> Finding:
    options = _better(situation, situation.counts) if reason.about_machines else []
    evidence = [_said(situation), *_beyond(situation, options), *_outcomes(situation, options)]
    for changes in situation.permitted:
        evidence += [
            f"The most that it allows is {_amount(name, size)}." for name, size in changes.items() if name in _SIZES
        ]
    remedies = [*situation.permitted, *(option.changes for option in options)]
    return _finding(situation, reason.cause, reason.meaning, evidence, reason.advice or "Wait.", remedies)


def _no_match(situation: Situation) -> Finding:
    options = _better(situation, situation.counts)
    culprits = _culprits(situation, options)
    listed = "listed " * situation.unlisted
    title = f"No {listed}machine matches this job" + (f", because of its {culprits}." if culprits else ".")
    evidence = _beyond(situation, options)
    # The clauses that HTCondor makes of the request say the same as the culprits, less clearly.
    if unmet := [f"“{clause}”" for clause in situation.unmet if not (culprits and "Request" in clause)]:
        evidence.append(f"No {listed}machine meets {_joined(unmet[:3], 'or')}.")
    elif not culprits:
        evidence.append(f"No {listed}machine in its pools both has what it asks for and accepts it.")
    advice = "Change the request." if options else "Check its pools and site options, or ask the site's staff."
    if situation.unlisted:
        evidence.append("Machines that are not listed here, such as those of flocking or glide-ins, may yet take it.")
    else:
        advice = f"It will not start on the cluster as it is now. {advice}"
    evidence += [_said(situation), *_outcomes(situation, options)]
    return _finding(situation, NO_MATCH, title, evidence, advice, [option.changes for option in options])


def _busy(situation: Situation, reason: Reason | None, counts: Counts | None) -> Finding:
    options = _better(situation, counts)
    title = reason.meaning if reason else "The scheduler has not yet found this job a machine."
    evidence = []
    if counts:
        evidence.append(f"{_tally(situation, counts, 'this job')}.")
        evidence += [f"{_are(count)} {_CLOSED[why]}." for why, count in counts.closed.items()]
        if counts.stranded and counts.short and situation.asked["gpus"]:
            lacking = _joined([_SIZES[name] for name in counts.short], "or")
            evidence.append(f"{_are(counts.stranded)} unused, on machines without enough free {lacking}.")
        if sum(counts.closed.values()) == counts.matching:
            title = _CLOSED_TITLES[max(counts.closed, key=counts.closed.__getitem__)]
        elif not reason and counts.free:
            title = "Machines that match this job are free, but the scheduler has not given it one."
            evidence.append("Other users may be ahead of it, or a limit of the site may apply.")
        elif not reason:
            title = "The machines that match this job are busy."
        if situation.unlisted:
            evidence.append("It may also reach machines that are not listed here.")
    else:
        evidence.append("The cluster's machines could not be counted.")
    evidence += [_said(situation), *_outcomes(situation, options)]
    advice = "It keeps its place while it waits."
    if options:
        advice += " A change may start it sooner, but queues it anew. Ask for less only if the script can do with less."
    advice += f" {reason.advice}" if reason and reason.advice else ""
    return _finding(situation, WAIT, title, evidence, advice, [option.changes for option in options])


def _finding(
    situation: Situation, cause: str, title: str, evidence: list[str], advice: str, remedies: Sequence[Changes]
) -> Finding:
    buttons = [Remedy(f"Resubmit {_described(situation, changes)}", changes) for changes in remedies]
    return Finding(cause, False, title, " ".join(filter(None, evidence)), advice, tuple(buttons[:MOST_REMEDIES]))


def _better(situation: Situation, counts: Counts | None) -> list[Option]:
    """Those that start now come first."""
    if counts is None:
        return []
    better = [
        option
        for option in situation.options
        if option.counts.matching > counts.matching
        or option.counts.free > counts.free
        or (option.unlisted and not counts.free)
    ]
    ranked = sorted(better, key=lambda option: (not option.counts.free, not option.counts.matching, bool(option.risk)))
    return ranked[:MOST_REMEDIES]


def _culprits(situation: Situation, options: Sequence[Option]) -> str:
    names = dict.fromkeys(name for option in options if option.counts.matching for name in option.changes)
    sizes = [f"request for {_amount(name, situation.asked[name])}" for name in names if name in _SIZES]
    wishes = [_wish(name, situation.asked[name]) for name in names if name in _OPTIONS]
    return _joined([*sizes, *wishes])


def _beyond(situation: Situation, options: Sequence[Option]) -> list[str]:
    """The largest sizes that would match, for a job that nothing matches."""
    if not situation.counts or situation.counts.matching:
        return []
    sizes = {name: size for option in options for name, size in option.changes.items() if name in _SIZES}
    return [f"The most that would match is {_joined([_amount(*each) for each in sizes.items()])}."] if sizes else []


def _outcomes(situation: Situation, options: Sequence[Option]) -> list[str]:
    sentences = []
    for option in options:
        how, more = _described(situation, option.changes), ", and it reaches machines that are not listed here"
        outcome = f"{how[0].upper()}{how[1:]}, {_tally(situation, option.counts, 'it')}{more * option.unlisted}"
        sentences.append(f"{outcome} ({option.risk.rstrip('.')})." if option.risk else f"{outcome}.")
    return sentences


def _said(situation: Situation) -> str:
    said = f"The scheduler says: {situation.reason.rstrip('.')}." if situation.reason not in ("", "None") else ""
    if situation.start is None:
        return said
    start = datetime.fromtimestamp(-(-situation.start // START_STEP_SECONDS) * START_STEP_SECONDS, UTC)
    return f"{said} It expects a start by about {start:%Y-%m-%d %H:%M} UTC.".strip()


def _tally(situation: Situation, counts: Counts, job: str) -> str:
    unit = "GPU" if situation.asked["gpus"] else "machine"
    match = f"{unit} matches" if counts.matching == 1 else f"{unit}s match"
    return f"{counts.matching:,} {match} {job} and {_are(counts.free)} free for it"


def _described(situation: Situation, changes: Changes) -> str:
    parts = []
    for name, value in changes.items():
        if isinstance(value, list):
            before = situation.asked["pools"]
            added = [pool for pool in value if not isinstance(before, list) or pool not in before]
            parts.append(f"with {_joined(added)} as well" if len(added) < len(value) else f"in {_joined(value)}")
        elif name in _SIZES:
            parts.append(f"with {_amount(name, value)}")
        elif name in _OPTIONS:
            parts.append(f"with the {_wish(name, value)}" if value else f"without the {_OPTIONS[name]}")
        elif value != situation.asked.get(name):
            parts.append(f"as a {value} job")
    return _joined(parts)


def _wish(name: str, value: object) -> str:
    if name == "gpu_memory_mb":
        return f"{_OPTIONS[name]} of {value:,} MB"
    return _OPTIONS[name] if name == "exclusive" else f"{_OPTIONS[name]} “{str(value)[:100]}”"


def _amount(name: str, size: object) -> str:
    if not isinstance(size, int):
        return f"the usual {_SIZES[name]}"
    if name == "minutes":
        return f"a time limit of {size // 60:,} h" if size % 60 == 0 else f"a time limit of {size:,} min"
    if name.endswith("_mb"):
        return f"{size // 1024:,} GB of {_SIZES[name]}" if size % 1024 == 0 else f"{size:,} MB of {_SIZES[name]}"
    return f"{size:,} {_SIZES[name].removesuffix('s' * (size == 1))}"


def _are(count: int) -> str:
    return f"{count:,} {'is' if count == 1 else 'are'}"


def _joined(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)
