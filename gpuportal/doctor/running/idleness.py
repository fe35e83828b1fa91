"""A GPU that does nothing, and an input pipeline that starves it."""

import dataclasses
import math
from statistics import fmean

from gpuportal.doctor import advice, amounts, reading
from gpuportal.doctor.findings import Finding, Remedy
from gpuportal.doctor.running.case import Case
from gpuportal.doctor.running.vitals import BLOCKED_SHARE, IDLE_PERCENT, GpuRecord, NodeRecord

IDLE_GPU, CPU_FALLBACK = "idle-gpu", "cpu-fallback"
BUSY_PERCENT = 60.0
WAITING_SHARE = 0.6
FEWEST_ADVANCES = 3
UNTRAINED_PATIENCE = 15  # a script may prepare its data for a long time
EMPTY_MB = 100  # less than a CUDA context
Placed = tuple[NodeRecord, GpuRecord]


def examine(case: Case, printed_wait: Finding | None) -> Finding | None:
    """`printed_wait` is what the script's own timings say."""
    gpus = case.vitals.gpus
    idle = [(node, gpu) for node, gpu in gpus if _is_idle(case, gpu)]
    is_all_idle = bool(idle) and len(idle) == len(gpus)
    if is_all_idle and case.vitals.advances and all(_is_unused(gpu) for _, gpu in idle):
        return _fallback(case)
    if found := _left_idle(case) or _starved(case, printed_wait, is_all_idle):
        return found
    if is_all_idle:
        return _all_idle(case)
    # An idle GPU beside one that is nearly idle is no different from it.
    working = [gpu for _, gpu in gpus if (gpu.utilisation.counted.value or 0) >= 4 * IDLE_PERCENT]
    return _some_idle(case, idle) if idle and working else None


def is_gpu_used(case: Case) -> bool:
    return any(
        gpu.has_worked or ((gpu.utilisation.counted.value or 0) >= IDLE_PERCENT and not (gpu.guests or _is_unused(gpu)))
        for _, gpu in case.vitals.gpus
    )


def _is_idle(case: Case, gpu: GpuRecord) -> bool:
    vitals, mean = case.vitals, gpu.utilisation.counted
    if vitals.advances < FEWEST_ADVANCES or mean.value is None or mean.seconds < vitals.patience:
        return not case.has_ended and gpu.idle_seconds >= UNTRAINED_PATIENCE * vitals.patience
    return mean.value < IDLE_PERCENT * case.leeway(IDLE_GPU, CPU_FALLBACK, reading.SLOW_DATA)


def _left_idle(case: Case) -> Finding | None:
    """Whatever the script prints meanwhile."""
    vitals = case.vitals
    seconds = min((gpu.idle_seconds for _, gpu in vitals.gpus), default=0)
    seconds = min(seconds, vitals.now - (vitals.advanced or vitals.now))
    if case.has_ended or seconds < max(2 * UNTRAINED_PATIENCE * vitals.patience, 3 * vitals.longest_gap):
        return None
    since = f" since {case.place}" if case.place else ""
    evidence = f"Its utilisation has been under {IDLE_PERCENT:.0f}% for {amounts.span(seconds)}, with no step{since}."
    remedy = "See in the log what the script waits for. Work that needs no GPU is better done in a job without one."
    return Finding(IDLE_GPU, False, "The GPU is idle, and training does not go on.", evidence, remedy)


def _is_unused(gpu: GpuRecord) -> bool:
    memory = gpu.latest.memory_mb
    is_empty = memory is not None and memory < EMPTY_MB
    return not gpu.was_opened and (is_empty or gpu.was_opened is False)


def _utilisation(gpus: list[Placed]) -> float | None:
    known = [value for _, gpu in gpus if (value := gpu.utilisation.counted.value) is not None]
    return fmean(known) if known else None


def _starved(case: Case, printed_wait: Finding | None, is_idle: bool) -> Finding | None:
    vitals = case.vitals
    # A GPU works through its queue while the script waits for the next batch.
    if (_utilisation(vitals.gpus) or 0) >= BUSY_PERCENT * case.leeway(reading.SLOW_DATA):
        return None
    more = " ".join(filter(None, (_looks_busy(case), _elsewhere(case))))
    share, step = vitals.waiting.value, vitals.step_seconds.value
    if share is None or step is None:
        found = printed_wait and dataclasses.replace(printed_wait, evidence=f"{printed_wait.evidence} {more}".strip())
    elif vitals.waiting.seconds < vitals.patience or share < WAITING_SHARE / case.leeway(reading.SLOW_DATA):
        return None
    else:
        is_long = is_idle or share * step >= reading.LEAST_WAIT_SECONDS
        found = reading.slow_data(step, share * step, more) if is_long else None
    return found and dataclasses.replace(found, remedies=_more_cpus(case))


def _looks_busy(case: Case) -> str:
    gpus = case.vitals.gpus
    if (utilisation := _utilisation(gpus)) is None:
        return ""
    known = [gpu.latest for _, gpu in gpus]
    full = [gpu.memory_mb / gpu.total_mb for gpu in known if gpu.memory_mb is not None and gpu.total_mb]
    text = f"GPU utilisation is {utilisation:.0f}%."
    if full and fmean(full) >= 0.5:
        text += f" Its memory is {fmean(full):.0%} full, but frameworks reserve memory whether or not they compute."
    if case.has_oom_warning:
        text += " The CUDA_ERROR_OUT_OF_MEMORY warning in the log is harmless: training went on after it."
    return text


def _busiest_cpus(case: Case) -> float | None:
    return max((value for node in case.vitals.nodes if (value := node.cpus.counted.value) is not None), default=None)


def _elsewhere(case: Case) -> str:
    blocked = max((node.io_wait.counted.value or 0 for node in case.vitals.nodes), default=0)
    if blocked >= BLOCKED_SHARE:
        return f"The script is blocked on storage {blocked:.0%} of the time."
    cpus = _busiest_cpus(case)
    return "" if cpus is None else f"The script uses {cpus:.1f} of its {amounts.counted(case.cpus, 'CPU')}."


def _more_cpus(case: Case) -> tuple[Remedy, ...]:
    if (_busiest_cpus(case) or 0) < 0.8 * case.cpus:
        return ()
    cpus = max(4, 2 * case.cpus)
    return (Remedy(f"Resume with {cpus} CPUs", {"cpus": cpus}),)


def _fallback(case: Case) -> Finding:
    evidence = f"Training goes on, but the script has no process on its GPU. {_elsewhere(case)}"
    remedy = (
        "Move the model and its batches to the GPU, and choose an environment whose framework is built for CUDA. "
        "A trial run shows whether it finds the GPU."
    )
    return Finding(CPU_FALLBACK, False, "The script trains on the CPU, and leaves its GPU unused.", evidence, remedy)


def _all_idle(case: Case) -> Finding:
    vitals = case.vitals
    if _utilisation(vitals.gpus) is None or vitals.advances < FEWEST_ADVANCES:
        idle_for = amounts.span(min(gpu.idle_seconds for _, gpu in vitals.gpus))
        evidence = f"Its utilisation has been under {IDLE_PERCENT:.0f}% for {idle_for}, and no training was seen."
        remedy = "If the script is preparing data, do that once, in a job with no GPU, and use the result as a dataset."
        return Finding(IDLE_GPU, False, "The GPU is idle.", evidence, remedy)
    step = vitals.step_seconds.value
    parts = (f"A step takes {amounts.seconds(step)}." if step else "", _looks_busy(case), _elsewhere(case))
    evidence = " ".join(filter(None, parts))
    if (share := vitals.waiting.value) is None or share >= WAITING_SHARE / 2:
        title = "The GPU is idle while the script trains. The likely bottleneck is the input pipeline."
        return Finding(IDLE_GPU, False, title, evidence, advice.SLOW_DATA, _more_cpus(case))
    remedy = (
        "The time goes to work on the CPU, and not to waiting for data. See that the model is on the GPU, and use "
        "larger batches. A model this small may train as fast with no GPU."
    )
    return Finding(IDLE_GPU, False, "The GPU is idle while the script trains.", evidence, remedy)


def _some_idle(case: Case, idle: list[Placed]) -> Finding:
    count, nodes = len(case.vitals.gpus), case.vitals.nodes
    named = ", ".join(f"{gpu.latest} of {node.name}" for node, gpu in idle[:8]) + ", and more" * (len(idle) > 8)
    remedy = (
        "A script uses several GPUs only through DistributedDataParallel, MirroredStrategy or its trainer's own "
        "option. Use one of those, or ask for fewer."
    )
    used = math.ceil((count - len(idle)) / len(nodes))
    fewer = (Remedy(f"Resume with {amounts.counted(used, 'GPU')}", {"gpus": used}),)
    title = f"The script uses {count - len(idle)} of its {count} GPUs."
    evidence = f"Under {IDLE_PERCENT:.0f}% utilisation during training: {named}."
    return Finding(IDLE_GPU, False, title, evidence, remedy, fewer if len(nodes) == 1 and used < case.gpus else ())
