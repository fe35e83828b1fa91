"""Judge what the job was given: its environment, GPUs, memory and time. Only what was seen can pass."""

import math
import re
from collections import Counter

from gpuportal.runner.trial.attempt import FINISHED
from jobs import shortages, units
from jobs.trials import script_checks
from jobs.trials.evidence import FAILED, NOT_REACHED, PASSED, Evidence, Finding, counted, span

_NOT_IMPORTED = re.compile(r"The script exited with code \d+: (ModuleNotFound|Import)Error\b")
TIGHT_SHARE = 0.85


def environment(evidence: Evidence) -> Finding:
    seen, job = evidence.seen, evidence.job
    if not seen.python:
        return Finding(FAILED, evidence.trouble) if job.trial.get("unstarted") else evidence.unreached()
    found = f"Python {seen.python}" + (f", with {', '.join(seen.frameworks)}." if seen.frameworks else ".")
    if evidence.has_crashed(evidence.first) and _NOT_IMPORTED.match(evidence.trouble):
        lack = f"An import failed in “{job.environment}”. {evidence.trouble.rstrip('.')}."
        return Finding(FAILED, f"{lack} It has {found}")
    return Finding(PASSED, f"“{job.environment}” started: {found}")


def gpu(evidence: Evidence) -> Finding:
    seen, job = evidence.seen, evidence.job
    if not job.gpus:
        return Finding(NOT_REACHED, "The job asks for no GPU.")
    if not seen.python:
        return evidence.unreached()
    if job.cluster.practice:
        return Finding(NOT_REACHED, "This cluster's GPUs are pretend: training runs on the CPU.")
    models = ", ".join(f"{count} \N{MULTIPLICATION SIGN} {model}" for model, count in Counter(seen.gpus).items())
    given = f"The node gave it {models}." if models else "The node named no GPU."
    if seen.opened_gpu:
        return Finding(PASSED, f"{given} The script opened a GPU.")
    if seen.opened_gpu is False and evidence.first.has_trained and evidence.first.ending not in ("", FINISHED):
        return Finding(
            FAILED,
            f"{given} The script trained without opening a GPU, so on the CPU. See that it chooses the GPU, and that "
            "its framework was built for one.",
        )
    return Finding(NOT_REACHED, f"{given} The script was not seen to open one.")


def memory(evidence: Evidence) -> Finding:
    job, peak, run = evidence.job, evidence.seen.peak_bytes, evidence.first
    asked = job.memory_mb * 2**20
    if evidence.lacks_memory:
        return Finding(FAILED, evidence.trouble)
    if not peak:
        return Finding(NOT_REACHED, "It was over too soon to be measured.") if run.ending else evidence.unreached()
    used = f"Its peak was {units.size(peak)} of the {units.size(asked)} requested."
    if peak > asked:
        more = max(shortages.more(job.memory_mb), 1024 * math.ceil(1.25 * peak / 2**30))
        return Finding(FAILED, f"{used} A scheduler may end it for that. Ask for more, such as {more:,} MB.")
    if not evidence.is_done or evidence.trouble or not (run.has_trained or run.rounds):
        return Finding(NOT_REACHED, f"{used} Its training may need more.")
    return Finding(PASSED, f"{used} That leaves little to spare." if peak > TIGHT_SHARE * asked else used)


def time(evidence: Evidence) -> Finding:
    run = evidence.first
    if not run.ending or evidence.has_crashed(run) or evidence.lacks_memory:
        return evidence.unreached()
    if run.ending == FINISHED:
        return Finding(PASSED, f"The whole script ran within the trial, in {span(run.seconds)}.")
    if run.epoch_seconds is None:
        unknown = "The number of steps in an epoch is not known." if run.steps else "No epoch was timed."
        return Finding(NOT_REACHED, unknown)
    each = f"about {span(run.epoch_seconds)}"
    if not run.all_epochs:
        return Finding(NOT_REACHED, f"An epoch takes {each}, but their number is not known.")
    startup = run.startup_seconds or 0
    whole = startup + run.all_epochs * run.epoch_seconds
    alone = " on one node" if evidence.job.nodes > 1 else ""
    text = f"About {span(whole)}{alone}, for {counted(run.all_epochs, 'epoch')} of {each}."
    if not evidence.real_minutes:
        return Finding(PASSED, f"{text} The job has no time limit that the portal knows of.")
    limit = evidence.real_minutes * 60
    if whole <= limit:
        return Finding(PASSED, f"{text} That fits the time limit of {span(limit)}.")
    text += f" That is over the time limit of {span(limit)}"
    if script_checks.resume(evidence).result == PASSED:
        return Finding(PASSED, f"{text}, so it will save and queue again: {math.ceil(whole / limit):,} starts or more.")
    is_unsaved = script_checks.save(evidence).result == FAILED
    return Finding(FAILED if is_unsaved else NOT_REACHED, f"{text}, and it was not seen to resume.")
