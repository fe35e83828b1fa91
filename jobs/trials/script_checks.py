"""Judge what the script did: its training, the save and the resume. Only what was seen can pass."""

from gpuportal.runner import protection
from gpuportal.runner.protection import EXACT, INEXACT, NONE, OWN
from gpuportal.runner.training import LONGEST_BATCH_SECONDS
from gpuportal.runner.trial.attempt import FINISHED, STOPPED, STUCK
from jobs import protection as verdicts
from jobs import units
from jobs.trials import planning
from jobs.trials.evidence import FAILED, NOT_REACHED, PASSED, Evidence, Finding, hanging, hangs, span, work
from jobs.trials.seen import Run, Save

_LOSES_ALL = "A real eviction would lose all of its training."
_ENDED_WELL = (STOPPED, FINISHED, STUCK)


def training(evidence: Evidence) -> Finding:
    run = evidence.first
    if evidence.has_crashed(run):
        after = f"It failed after {work(run)}. " if run.has_trained else ""
        return Finding(FAILED, f"{after}{evidence.trouble}".strip())
    if run.has_trained:
        each = run.step_seconds if run.steps else run.epoch_seconds
        speed = f", at {span(each)} each" if each is not None else ""
        began = f" Training began {span(run.startup_seconds)} after the start." if run.startup_seconds else ""
        return Finding(PASSED, f"It trained {work(run)}{speed}.{began}")
    if run.ending not in _ENDED_WELL:
        return evidence.unreached()
    if run.rounds:
        return Finding(NOT_REACHED, "The script saves by itself, and the runner cannot count its steps.")
    if run.ending == FINISHED:
        return Finding(NOT_REACHED, "The script finished, with no training that the runner can follow.")
    if hangs(run):
        return Finding(FAILED, hanging(run))
    if run.startup_seconds is not None:
        unit = "epoch" if _is_loop(run) else "step"
        return Finding(NOT_REACHED, f"Its first {unit} had not ended after {span(run.seconds - run.startup_seconds)}.")
    unseen = f"The script ran for {span(run.seconds)} with no training that the runner can follow."
    return Finding(NOT_REACHED, f"{unseen} It may still have been loading its data: see the log.")


def save(evidence: Evidence) -> Finding:
    run, saved = evidence.first, evidence.seen.save
    if run.ending not in _ENDED_WELL:
        return evidence.unreached()
    expected, said = planning.expected(evidence.job), run.protection
    saves_itself = bool(run.rounds) or expected == OWN
    if said and said.level == NONE and not saves_itself:
        place = f" ({said.place})" if said.place else ""
        loss = "A real eviction would lose all since its last checkpoint." if saved else _LOSES_ALL
        return Finding(FAILED, f"The script is unprotected{place}. {said.reason} {loss}", said.advice)
    if saved:
        return _stored(saved, run, evidence.seen.direct)
    if run.ending == FINISHED:
        return Finding(NOT_REACHED, "The script finished before there was anything to save.")
    if run.ending == STUCK:
        return Finding(FAILED, "It had saved nothing when the time for the save ran out. The timeline may say why.")
    return _unsaved(evidence, expected)


def _stored(saved: Save, run: Run, direct: bool) -> Finding:
    took = f" in {span(saved.seconds)}" if saved.seconds is not None else ""
    text = f"It saved {'' if saved.place.is_own_files else 'at '}{saved.place}: {units.size(saved.size)}{took}."
    if run.ending == STUCK:
        text += " It was slow to end after the warning, and was killed."
    if saved.send_error:
        return Finding(FAILED, f"{text} That could not be sent to the job folder: {saved.send_error}")
    if saved.unsent:
        return Finding(NOT_REACHED, f"{text} Sending that to the job folder took longer than the trial allows.")
    if saved.sent_seconds is not None:
        text += f" Sending that to the job folder took {span(saved.sent_seconds)}."
    if not direct:
        text += (
            " This pool has chirp off, so the real job restarts its script at each checkpoint, for HTCondor to "
            "transfer it. The trial did not try that transfer."
        )
    return Finding(PASSED, text)


def _unsaved(evidence: Evidence, expected: str) -> Finding:
    """It was warned, and left no checkpoint."""
    run = evidence.first
    if not run.has_trained and hangs(run) and expected != NONE:
        return evidence.unreached()
    if _is_loop(run) and not run.epochs:
        return Finding(
            NOT_REACHED,
            "A plain loop is saved only between epochs, and its epoch is too long for the trial. A real eviction "
            "would lose the epoch under way.",
        )
    if run.startup_seconds is not None and not run.has_trained:
        return Finding(NOT_REACHED, "No step had ended, so there was nothing to save.")
    if run.steps and (run.step_seconds is None or run.step_seconds > LONGEST_BATCH_SECONDS):
        return Finding(NOT_REACHED, "Its step did not end in time. A real eviction may lose the epoch under way.")
    if run.has_trained:
        return Finding(FAILED, "It was warned, and saved nothing. The timeline may say why.")
    if expected == OWN:
        return Finding(
            NOT_REACHED,
            f"It did not exit 85 within {span(run.seconds)}, nor when it was warned. A real eviction would lose all "
            "since its last exit 85.",
        )
    forecast = verdicts.read(evidence.job.forecast)
    if forecast and forecast.level == NONE:
        return Finding(FAILED, f"It was warned, and saved nothing. {forecast.reason} {_LOSES_ALL}", forecast.advice)
    if forecast and forecast.method:
        return Finding(NOT_REACHED, "Training had not begun, so there was nothing to save.")
    lost = "Unless its training was yet to begin, a real eviction would lose all of it."
    return Finding(FAILED, f"It was warned, and saved nothing. {lost}", protection.advice())


def resume(evidence: Evidence) -> Finding:
    run, saved = evidence.second, evidence.seen.save
    if run is None or saved is None:
        unsaved = evidence.is_done and evidence.first.ending in _ENDED_WELL
        return Finding(NOT_REACHED, "There was nothing to resume from.") if unsaved else evidence.unreached()
    if evidence.has_crashed(run):
        when = f"after it had resumed from {run.resumed}" if run.resumed else "when it was started again"
        return Finding(FAILED, f"It failed {when}. {evidence.trouble}".strip())
    if run.ending not in _ENDED_WELL:
        return evidence.unreached()
    has_gone_on = run.has_trained or run.rounds or run.ending == FINISHED
    if not has_gone_on and hangs(run):
        return Finding(FAILED, f"It was started again. {hanging(run)}")
    if run.resumed is None:
        if run.protection and run.protection.method == OWN and has_gone_on:
            return Finding(PASSED, f"It went on, but not to the same bits. {run.protection.reason}")
        if has_gone_on:
            return Finding(FAILED, f"It did not resume from {saved.place}, and began afresh. The timeline may say why.")
        return Finding(NOT_REACHED, f"It had not come back to its training after {span(run.seconds)}.")
    if run.resumed.name != saved.place.name:
        return Finding(FAILED, f"It went back to {run.resumed}, and not to its last save. The timeline says why.")
    if not has_gone_on:
        return Finding(NOT_REACHED, f"It was given {run.resumed}, but was not seen to go on in {span(run.seconds)}.")
    return _resumed(run)


def _resumed(run: Run) -> Finding:
    assert run.resumed
    then = f"trained {work(run)} more" if run.has_trained else "finished" if run.ending == FINISHED else "saved again"
    if run.resumed.is_own_files:
        return Finding(
            PASSED,
            f"It was given its own files in a fresh working folder, and {then}. Whether it went on from them, and "
            "how exactly, is up to the script: see the log.",
        )
    text, said = f"It resumed from {run.resumed} in a fresh working folder, and {then}.", run.protection
    if said and said.level == NONE:
        return Finding(FAILED, f"{text} From then on it was unprotected. {said.reason}", said.advice)
    if said and said.level == INEXACT:
        return Finding(PASSED, f"{text} The resume is not exact. {said.reason}".strip())
    exact = " The resume is exact: its state was restored and verified." if said and said.level == EXACT else ""
    return Finding(PASSED, text + exact)


def _is_loop(run: Run) -> bool:
    return run.protection is not None and run.protection.method in (protection.LOOP, protection.NAMED)
