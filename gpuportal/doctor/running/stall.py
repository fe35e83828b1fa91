"""A script that has stopped getting anywhere."""

from gpuportal.doctor import amounts
from gpuportal.doctor.findings import Finding
from gpuportal.doctor.running.case import Case
from gpuportal.doctor.running.vitals import BLOCKED_SHARE

CAUSE = "stall"
# How long it must be silent: in patiences, and in the longest pauses between its steps so far.
STILL, STILL_BEFORE_TRAINING, BUSY = (3, 3), (10, 0), (30, 10)

_HUNG = (
    "That is usually a deadlock among loader workers or ranks, or a file system or server that does not answer. "
    "Resume it from its last checkpoint. If it stops at the same place again, call "
    "`faulthandler.dump_traceback_later(600, repeat=True)` in the script to see where."
)


def examine(case: Case) -> Finding | None:
    vitals = case.vitals
    if case.has_ended or vitals.began is None:
        return None
    silence = vitals.now - max(vitals.began, vitals.advanced or 0, vitals.printed or 0)

    def is_long(seconds: float, limit: tuple[int, int]) -> bool:
        return seconds >= max(limit[0] * vitals.patience, limit[1] * vitals.longest_gap)

    is_training = vitals.advances > 1 and not case.is_trained
    still = min(silence, *(node.still_seconds for node in vitals.nodes))
    since = f"since {case.place}" if case.place else "at all"
    title = f"The script has made no progress and printed nothing for {amounts.span(silence)}."
    if is_long(still, STILL if is_training else STILL_BEFORE_TRAINING):
        evidence = f"No step was seen {since}, and its processes use no CPU."
        if blocked := [node.name for node in vitals.nodes if (node.latest.io_wait or 0) >= BLOCKED_SHARE]:
            evidence += f" They are blocked on storage on {', '.join(blocked[:8])}."
        return Finding(CAUSE, False, title, evidence, _HUNG)
    if is_training and is_long(silence, BUSY):
        evidence = (
            f"No step was seen {since}. Its longest pause before was {amounts.span(vitals.longest_gap)}. It is still "
            "busy, as ranks are when they wait for one that has hung."
        )
        return Finding(CAUSE, False, title, evidence, f"A long evaluation looks the same. If it is none: {_HUNG}")
    return None
