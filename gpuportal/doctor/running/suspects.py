"""What changed on a job's nodes when it slowed down."""

from dataclasses import dataclass

from gpuportal.doctor import advice, amounts, slowdown
from gpuportal.doctor.findings import Finding
from gpuportal.doctor.running.vitals import BLOCKED_SHARE, GpuRecord, Guest, NodeRecord, Stay, Vitals
from gpuportal.doctor.slowdown import Episode

MOST_NAMED = 4
_SHARED = "One shared GPU holds up all the others. Move the job, and send the report to the site's administrators."
_THROTTLED = "The GPU needs the site's attention. Move the job, and send them the report."
_DATA = "The storage may be busy. Copy the data to the node, as a dataset or an archive, or send the site the report."


@dataclass(frozen=True)
class Suspect:
    """`node` is empty where no node is to blame."""

    node: str
    text: str
    advice: str


def of(vitals: Vitals, episode: Episode) -> list[Suspect]:
    """The likeliest first."""
    began, until = episode.began.time, episode.until
    if began is None or until is None:
        return []

    def overlaps(stay: Stay) -> bool:
        return stay.first <= until + vitals.patience / 4 and stay.last >= began and stay.last > stay.first

    def is_new(stay: Stay) -> bool:
        return stay.first >= began - episode.began.covers - vitals.patience

    guests = [(node, gpu, guest) for node, gpu in vitals.gpus for guest in gpu.guests if overlaps(guest.stay)]
    # One that was there while all was well may have woken, but a newcomer is the better explanation.
    guests = [each for each in guests if is_new(each[2].stay)] or guests
    found = [_guest(*each) for each in sorted(guests, key=lambda each: -each[2].stay.seconds)]
    for node, gpu in vitals.gpus:
        if (stay := gpu.throttled) and overlaps(stay) and stay.seconds >= (until - began) / 4:
            found.append(_throttled(node, gpu, stay))
    return [*found, *(Suspect("", note, _DATA) for note in episode.notes)]


def note_storage(vitals: Vitals, episode: Episode) -> None:
    """The means fade, so what they say is kept with the episode while it is at its worst."""
    if episode.is_recovering:
        return
    episode.notes = []
    waiting, before = vitals.waiting.value, vitals.usual_waiting
    if waiting is not None and before is not None and waiting - before >= 0.25:
        episode.notes.append(f"Its wait for data grew from {before:.0%} to {waiting:.0%} of a step.")
    for node in vitals.nodes:
        if (blocked := node.io_wait.counted.value or 0) >= BLOCKED_SHARE:
            episode.notes.append(f"On {node.name} it was blocked on storage {blocked:.0%} of the time.")


def examine(vitals: Vitals, episode: Episode, found: list[Suspect]) -> Finding | None:
    if episode.factor < slowdown.CERTAIN and not any(suspect.node for suspect in found):
        return None
    if found:
        return episode.finding(" ".join(suspect.text for suspect in found[:MOST_NAMED]), found[0].advice)
    is_known = vitals.gpus and all(gpu.latest.foreign is not None for _, gpu in vitals.gpus)
    evidence = "No other process was seen on its GPUs." if is_known else "Whether its GPUs are shared is unknown."
    return episode.finding(evidence, advice.SLOWDOWN)


def _guest(node: NodeRecord, gpu: GpuRecord, guest: Guest) -> Suspect:
    process, stay = guest.process, guest.stay
    facts = [f"pid {process.pid}" if process.pid else "", f"user {process.user}" if process.user else ""]
    facts.append(amounts.megabytes(process.memory_mb) if process.memory_mb else "")
    described = ", ".join(filter(None, [process.name, *facts]))
    is_there = stay.last >= node.latest.time
    when = f"since {amounts.moment(stay.first)}"
    if not is_there:
        when = f"from {amounts.moment(stay.first)} to {amounts.moment(stay.last)}"
    verb = "has been" if is_there else "was"
    text = f"A process that is not this job's ({described}) {verb} on {gpu.latest} of {node.name} {when}."
    return Suspect(node.name, text, _SHARED)


def _throttled(node: NodeRecord, gpu: GpuRecord, stay: Stay) -> Suspect:
    seen = gpu.throttled_as or gpu.latest
    clocks = (
        f", to {seen.clock_mhz:.0f} of {seen.max_clock_mhz:.0f} MHz" if seen.clock_mhz and seen.max_clock_mhz else ""
    )
    reasons = " and ".join(seen.throttle or ())
    text = f"{seen} of {node.name} was throttled ({reasons}) from {amounts.moment(stay.first)}{clocks}."
    return Suspect(node.name, text, _THROTTLED)
