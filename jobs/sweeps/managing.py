"""What its owner does to a sweep as one. Each job that was sent has its own transaction, so others are not held up.

If one is cut short, asking again takes the jobs that are left. Each returns how many jobs it changed.
"""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping

from django.core.exceptions import ValidationError

from jobs import actions, admission, checkpoints, submissions
from jobs.doctoring import examining
from jobs.groups import sharing
from jobs.intake import prefill
from jobs.intake.draft import Draft
from jobs.intake.form import DEFAULTS, JobForm
from jobs.models import Job, Sweep
from jobs.states import FINISHED, IllegalMove, State
from jobs.sweeps import unsent
from jobs.sweeps.form import CapForm
from jobs.transitions import locked, move

AMOUNTS = ("memory_mb", "disk_mb", "minutes")  # what a resume may change
# Jobs that agree in these pass or fail the job form together, and make the same request.
_SETTINGS = (
    *(*DEFAULTS, "account_id", "environment", "pools", "job_length", "site_options"),
    *("code_hash", "entry", "git", "secrets", "datasets"),
)


def resume(sweep: Sweep, failed: bool = False, amounts: Mapping[str, str] | None = None) -> int:
    """The paused jobs, or else the failed and the held. None is resumed unless all can be."""
    states = [State.FAILED, State.HELD] if failed else [State.PAUSED]
    jobs = {job.pk: job for job in sweep.jobs.filter(state__in=states).order_by("pk") if job.can_resume}
    if not jobs:
        raise IllegalMove(_why_not_resumed(sweep, failed))
    changes = {name: value for name, value in (amounts or {}).items() if name in AMOUNTS and value.strip()}
    alike = {_settings(job): job for job in reversed(jobs.values())}
    drafts = {settings: _check(job, changes) for settings, job in alike.items()}

    def resume_one(job_id: int) -> None:
        with locked(job_id) as job:
            if not (job.state in states and job.can_resume and _settings(job) in drafts):
                raise IllegalMove("It has changed meanwhile.")
            _resume(job, drafts[_settings(job)])

    # Those that had begun join the line first, so that they do not wait for all the others.
    moves = any(drafts[settings].account.pk != job.account_id for settings, job in alike.items())
    in_bulk = set() if failed or changes or moves else set(unsent.of(sweep).values_list("pk", flat=True))
    changed = for_each(sorted({*jobs} - in_bulk), resume_one)
    changed += unsent.resume(sweep) if in_bulk else []
    return len(changed + for_each(sorted({*jobs} & in_bulk - {*changed}), resume_one))


def share(sweep: Sweep, group_name: str) -> int:
    """An empty name ends the sharing of all its jobs."""
    try:
        group = sharing.choose(sweep.owner_id, group_name)
    except ValidationError as error:
        raise ValidationError({"group": error.messages}) from None
    others = sweep.jobs.exclude(group=group)
    changed = sharing.share_all(others, group)
    return len(changed + for_each(list(others.values_list("pk", flat=True)), lambda pk: sharing.share(pk, group)))


def set_cap(sweep: Sweep, at_once: str) -> None:
    """Jobs that are with a scheduler stay there, even above a lower cap."""
    form = CapForm({"at_once": at_once})
    if not form.is_valid() or not form.cleaned_data["at_once"]:
        raise ValidationError({"at_once": form.errors.get("at_once", ["Give the number of jobs to run at once."])[0]})
    sweep.at_once = form.cleaned_data["at_once"]
    Sweep.objects.filter(pk=sweep.pk).update(at_once=sweep.at_once)


def delete(sweep: Sweep) -> None:
    """With its jobs and their files, here and on the cluster."""
    if unfinished := sweep.jobs.exclude(state__in=FINISHED).count():
        raise IllegalMove(f"This sweep still has {jobs_in_words(unfinished, 'unfinished')}. Cancel it first.")
    unsent.delete(sweep)
    for_each(list(sweep.jobs.values_list("pk", flat=True)), actions.delete)
    if sweep.jobs.exists():
        raise IllegalMove("A job of this sweep has just been resumed, so that job and the sweep stay.")
    Sweep.objects.filter(pk=sweep.pk).delete()


def jobs_in_words(count: int, kind: str = "") -> str:
    return " ".join(filter(None, (f"{count:,}", kind, "job" if count == 1 else "jobs")))


def for_each(job_ids: Iterable[int], action: Callable[[int], object]) -> list[int]:
    done = []
    for job_id in job_ids:
        with contextlib.suppress(IllegalMove, Job.DoesNotExist):  # it has moved on meanwhile
            action(job_id)
            done.append(job_id)
    return done


def _why_not_resumed(sweep: Sweep, failed: bool) -> str:
    if failed:
        return "None of this sweep's jobs has failed or is held."
    if sweep.jobs.filter(pause_requested=True).exclude(state__in=FINISHED).exists():
        return "This sweep's jobs are still being paused. Resume it once they have saved."
    advice = (
        " To resume those that failed, ask for the failed." if sweep.jobs.filter(state=State.FAILED).exists() else ""
    )
    return f"None of this sweep's jobs is paused.{advice}"


def _settings(job: Job) -> str:
    return json.dumps([getattr(job, name) for name in _SETTINGS], sort_keys=True)


def _check(job: Job, changes: Mapping[str, str]) -> Draft:
    """As its own resume would, since a secret, a dataset or the cluster may have gone."""
    form = JobForm(job.owner, prefill.like(job, prefill.as_fields(changes)))
    if form.is_valid():
        return form.draft
    if faults := {name: form.errors[name][0] for name in changes if name in form.errors}:
        raise ValidationError(faults)
    raise IllegalMove(f"Nothing was resumed, since job {job.pk} cannot be. {form.problems}")


def _resume(job: Job, draft: Draft) -> None:
    """Its code stays as it is, so nothing is unpacked or stored again."""
    amounts = dataclasses.asdict(draft.resources)
    is_changed = any(getattr(job, name) != amounts[name] for name in AMOUNTS)
    for name in AMOUNTS:
        setattr(job, name, amounts[name])
    job.account, job.job_length, job.datasets = draft.account, draft.placement.job_length, draft.data.records
    examining.begin_again(job)
    checkpoints.look_again(job.artifacts.all())
    submissions.add(job, draft.request())
    text = f"Resuming on {draft.account.cluster} with its sweep"
    move(job, State.SUBMITTING, f"{text}, and with other resources." if is_changed else f"{text}.")
    admission.hold_back([job])
