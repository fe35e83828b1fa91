"""Take in what a trial run reports. Each of its events repeats all that it has seen, and replaces the one before."""

import dataclasses
from datetime import datetime

from gpuportal.runner.trial import attempt, conductor
from jobs import protection
from jobs.models import Event, Job
from jobs.transitions import record
from jobs.trials import planning
from jobs.trials.seen import Place, Run, Save, Seen
from workers import records
from workers.records import Fields, count, text

_STAGES = (conductor.TRAINING, conductor.SAVING, conductor.RESUMING, conductor.DONE)
_ENDINGS = (attempt.STOPPED, attempt.FINISHED, attempt.FAILED, attempt.STUCK, attempt.LOST)
_TOLD = {
    conductor.SAVING: (Event.Kind.STOP, "The trial warned the script, as before an eviction."),
    conductor.RESUMING: (Event.Kind.RESUME, "The trial started the script again, in a fresh working folder."),
}
LONGEST_SECONDS = 1e9


def take_in(job: Job, fields: Fields, time: datetime) -> None:
    """Call with the job locked."""
    if not job.is_trial or fields.get("stage") not in _STAGES:
        return
    seen = _seen(fields)
    before = job.trial.get("seen", {}).get("stage")
    if seen.stage != before and seen.stage in _TOLD:
        kind, told = _TOLD[seen.stage]
        if job.events.filter(text=told).count() < job.start_count:
            record(job, kind, told, time)
    if before is None:
        job.trial["real_minutes"] = planning.real_minutes(job)
    job.trial["seen"] = dataclasses.asdict(seen)
    if seen.save and seen.save.place.is_own_files:
        job.saves = Job.Saves.FILES


def last_printed(job: Job) -> int:
    """How many bytes at the end of its log are from the script's last run."""
    runs = Seen.load(job.trial.get("seen", {})).runs
    return runs[-1].printed if runs else 0


def _seen(fields: Fields) -> Seen:
    runs, opened = fields.get("starts"), fields.get("opened_gpu")
    frameworks = records.items(fields.get("frameworks"), 10)
    return Seen(
        stage=fields["stage"],
        python=text(fields.get("python"), 40),
        frameworks=sorted(f"{name[:40]} {text(version, 40)}" for name, version in frameworks),
        gpus=records.texts(fields.get("gpus"), 16, 100),
        opened_gpu=opened if isinstance(opened, bool) else None,
        direct=fields.get("direct") is not False,
        peak_bytes=count(fields.get("peak_bytes"), 2**50) or 0,
        runs=[_run(_object(run)) for run in runs[:2]] if isinstance(runs, list) else [],
        save=_save(_object(fields.get("save"))),
    )


def _run(fields: Fields) -> Run:
    return Run(
        ending=fields["ending"] if fields.get("ending") in _ENDINGS else "",
        seconds=_seconds(fields.get("seconds")) or 0,
        idle_seconds=_seconds(fields.get("idle_seconds")) or 0,
        printed=count(fields.get("printed"), 2**50) or 0,
        startup_seconds=_seconds(fields.get("startup_seconds")),
        steps=count(fields.get("steps")) or 0,
        step_seconds=_seconds(fields.get("step_seconds")),
        epochs=count(fields.get("epochs")) or 0,
        epoch_seconds=_seconds(fields.get("epoch_seconds")),
        all_epochs=count(fields.get("all_epochs")),
        rounds=count(fields.get("rounds")) or 0,
        protection=protection.read(_object(fields.get("protection"))),
        resumed=_place(_object(fields.get("resumed"))),
    )


def _save(fields: Fields) -> Save | None:
    if (place := _place(fields)) is None:
        return None
    return Save(
        place=place,
        size=count(fields.get("size"), 2**50) or 0,
        seconds=_seconds(fields.get("seconds")),
        sent_seconds=_seconds(fields.get("sent_seconds")),
        unsent=fields.get("unsent") is True,
        send_error=text(fields.get("send_error"), 300),
    )


def _place(fields: Fields) -> Place | None:
    found = records.checkpoint(fields.get("name"), fields)
    return Place(found.name, found.epoch, found.step, found.is_own_files) if found else None


def _seconds(value: object) -> float | None:
    seconds = records.number(value)
    return seconds if seconds is not None and 0 <= seconds <= LONGEST_SECONDS else None


def _object(value: object) -> Fields:
    return value if isinstance(value, dict) else {}
