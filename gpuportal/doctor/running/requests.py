"""What a job uses, against what it asked for."""

import math

from gpuportal.doctor import amounts
from gpuportal.doctor.findings import Finding, Remedy
from gpuportal.doctor.running.case import Case

NEAR_LIMIT, OVERSIZED = "memory-near-limit", "over-requested"
NEAR_SHARE = 0.9
SMALL_SHARE = 0.2
SPARE_MB, SPARE_CPUS = 8192, 6  # less than this seldom keeps a job waiting
PATIENCE = 5


def examine(case: Case) -> list[Finding]:
    return [finding for finding in (_near_limit(case), _oversized(case)) if finding]


def with_memory(megabytes: int) -> Remedy:
    return Remedy(f"Resume with {amounts.megabytes(megabytes)}", {"memory_mb": megabytes})


def _whole_gigabytes(megabytes: float) -> int:
    return max(2, math.ceil(megabytes / 1024)) * 1024


def _near_limit(case: Case) -> Finding | None:
    node = max(case.vitals.nodes, key=lambda node: node.memory.value or 0, default=None)
    if (
        case.has_ended
        or node is None
        or (node.memory.value or 0) < NEAR_SHARE / case.leeway(NEAR_LIMIT) * case.memory_mb
    ):
        return None
    peak = node.peak_memory_mb or 0
    asked = amounts.megabytes(case.memory_mb)
    title = f"The script is {'over' if peak > case.memory_mb else 'near'} the {asked} of memory requested."
    evidence = f"It has used up to {amounts.megabytes(peak)} on {node.name}."
    advice = (
        "A scheduler may stop it once it uses more. If its use keeps growing, look for a list that collects tensors."
    )
    remedy = with_memory(_whole_gigabytes(1.5 * max(peak, case.memory_mb)))
    return Finding(NEAR_LIMIT, False, title, evidence, advice, (remedy,))


def _oversized(case: Case) -> Finding | None:
    """By the peaks, and only once it has trained for a while: before that, most of its needs are still to come."""
    nodes = case.vitals.nodes
    enough = case.vitals.patience * (1 if case.has_ended else PATIENCE)
    if not nodes or min(node.cpus.counted.seconds for node in nodes) < enough:
        return None
    uses, changes = [], {}
    memory = [node.peak_memory_mb for node in nodes if node.peak_memory_mb is not None]
    if len(memory) == len(nodes) and max(memory) <= min(SMALL_SHARE * case.memory_mb, case.memory_mb - SPARE_MB):
        changes["memory_mb"] = _whole_gigabytes(2 * max(memory))
        uses.append(f"{amounts.megabytes(max(memory))} of its {amounts.megabytes(case.memory_mb)} of memory")
    cpus = max(node.peak_cpus or 0 for node in nodes)
    if cpus <= min(SMALL_SHARE * case.cpus, case.cpus - SPARE_CPUS):
        changes["cpus"] = math.ceil(cpus) + 1
        uses.append(f"{cpus:.1f} of its {case.cpus} CPUs")
    if not changes:
        return None
    less = " and ".join(
        amounts.counted(value, "CPU") if name == "cpus" else amounts.megabytes(value) for name, value in changes.items()
    )
    return Finding(
        OVERSIZED,
        False,
        "The job asks for far more than it uses.",
        f"It has used at most {' and '.join(uses)}.",
        f"Ask for {less} next time. A smaller request starts sooner, and counts less against your priority.",
        (Remedy(f"Resume with {less}", changes),),
    )
