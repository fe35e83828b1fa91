"""A script that has stopped getting anywhere."""

from gpuportal.doctor import amounts
from gpuportal.doctor.findings import Finding
from gpuportal.doctor.running.case import Case
from gpuportal.doctor.running.vitals import BLOCKED_SHARE

CAUSE = "stall"
# How long it must be silent: in patiences, and in the longest pauses between its steps so far.
STILL, STILL_IN_DOUBT, BUSY = (3, 3), (10, 3), (30, 10)

_HUNG = (
    "That is usually a deadlock among loader workers or ranks, or a file system or server that does not answer. "
    "Resume it from its last checkpoint. If it stops at the same place again, call "
    "`faulthandler.dump_traceback_later(600, repeat=True)` in the script to see where."
)


def examine(case: Case) -> Finding | None:
    vitals = case.vitals
    if case.has_ended or vitals.began is None:
        return None

    def is_long(seconds: float, limit: tuple[int, int]) -> bool:
        return seconds >= max(limit[0] * vitals.patience, limit[1] * vitals.longest_gap)

    is_training = vitals.advances > 1 and not case.is_trained
    utilisations = [gpu.latest.utilisation for _, gpu in vitals.gpus]
    is_all_known = not case.gpus or (bool(utilisations) and None not in utilisations)
    since = f"since {case.place}" if case.place else "at all"
    title = f"The script has made no progress and printed nothing for {amounts.span(vitals.silence)}."
    if is_long(vitals.stillness, STILL if is_training and is_all_known else STILL_IN_DOUBT):
        evidence = f"No step was seen {since}, and its processes use no CPU."
        if blocked := [node.name for node in vitals.nodes if (node.latest.io_wait or 0) >= BLOCKED_SHARE]:
            evidence += f" They are blocked on storage on {', '.join(blocked[:8])}."
        return Finding(CAUSE, False, title, evidence, _HUNG)
    if is_training and max(case.gpus, len(vitals.nodes)) > 1 and is_long(vitals.silence, BUSY):
        evidence = (
            f"No step was seen {since}. Its longest pause before was {amounts.span(vitals.longest_gap)}. It is still "
            "busy, as ranks are when they wait for one that has hung."
        )
        return Finding(CAUSE, False, title, evidence, f"A long evaluation looks the same. If it is none: {_HUNG}")
    return None
