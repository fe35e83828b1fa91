"""What an owner can do to a job. Each is recorded here and carried out by a worker."""

import shutil

from django.db.models import F
from django.http import Http404
from django.utils import timezone

from jobs import checkpoints, endings, hints, protection, storage, submissions
from jobs.models import Artifact, Event, FolderRemoval, Job, Start, Submission
from jobs.states import IllegalMove, State
from jobs.transitions import locked, record

_ABANDONED = "Its owner stopped waiting for it."


def situation(job: Job) -> str:
    """Completes "this one is ..."."""
    return "being cancelled" if job.is_cancelling else "being paused" if job.is_pausing else job.state


def cancel(job_id: int) -> None:
    with locked(job_id) as job:
        if job.is_cancelling:
            return
        if not job.can_cancel:
            raise IllegalMove(f"This job has already ended ({job.outcome}), so there is nothing to cancel.")
        job.cancel_requested = True
        record(job, Event.Kind.REQUEST, "Cancellation requested.")
        submissions.withdraw(job, at_once=True)
        endings.end_if_left(job)


def pause(job_id: int) -> None:
    with locked(job_id) as job:
        if job.is_pausing:
            return
        if job.is_trial:
            raise IllegalMove("A trial run cannot be paused. Let it end, or cancel it.")
        if not job.can_pause:
            raise IllegalMove(f"Only a job that is under way can be paused, and this one is {situation(job)}.")
        job.pause_requested = True
        record(job, Event.Kind.REQUEST, f"Pause requested.{_loss(job)}")
        submissions.withdraw(job)
        endings.end_if_left(job)


def _loss(job: Job) -> str:
    if job.state == State.RUNNING and (verdict := protection.of(job)) and verdict.is_unprotected:
        return f" {verdict.headline}: it {verdict.loss}."
    return ""


def check_resumable(job: Job) -> None:
    if job.is_trial:
        raise IllegalMove("A trial run cannot be resumed. Run it again, or submit the real job.")
    if not job.can_resume:
        if job.can_pause and job.submissions.filter(automatic=False).count() > 1:
            raise IllegalMove(
                f"This job has already been resumed, on {job.cluster}. Pause it first to change it again."
            )
        advice = " Pause it first." if job.can_pause else ""
        raise IllegalMove(
            f"Only a paused, held or failed job can be resumed, and this one is {situation(job)}.{advice}"
        )


def interrupt(job_id: int, hard: bool = False) -> None:
    with locked(job_id) as job:
        if not job.can_interrupt:
            raise IllegalMove(f"Only a running job can be evicted, and this one is {situation(job)}.")
        submission = job.submissions.latest()
        if submission.interruption:
            raise IllegalMove("An eviction has already been requested. Wait for it to happen.")
        submission.interruption = Submission.Interruption.HARD if hard else Submission.Interruption.WARNED
        submission.save()
        manner = ", without warning" if hard else ""
        record(job, Event.Kind.REQUEST, f"Eviction requested{manner}, as a rehearsal.{_loss(job)}")
        hints.wake(job.account_id)


def abandon(job_id: int) -> None:
    """End a job with what is here, for a cluster that may never answer. A cancellation is still sent if it does."""
    with locked(job_id) as job:
        if not job.can_abandon:
            advice = " Cancel it first." if job.can_cancel else ""
            raise IllegalMove(f"This job is {situation(job)}, so it is not waiting for its end.{advice}")
        record(job, Event.Kind.REQUEST, "Stopped waiting for the cluster. What had not come back stays there.")
        now = timezone.now()
        job.submissions.filter(settled=None).update(settled=now)
        job.submissions.exclude(ended=None).update(closed=True)
        # Nobody is charged for the time in which nothing was heard.
        job.starts.filter(ended=None).update(ended=F("last_seen"))
        Start.objects.filter(unheard_in__job=job, ended=None).update(ended=F("last_seen"))
        if job.state != State.SYNCING:
            endings.end(job, State.CANCELLED)
        under_way = job.artifacts.filter(stage__in=Artifact.UNDER_WAY)
        under_way.filter(kind=Artifact.Kind.CHECKPOINT).update(stage=Artifact.Stage.REMOTE, problem="")
        under_way.update(stage=Artifact.Stage.UNUSABLE, problem=_ABANDONED)
        if job.state == State.SYNCING:
            endings.finish(job)


def real_job(trial: Job) -> Job | None:
    """The one that was last submitted from a trial, unless it has been deleted."""
    number = trial.trial.get("real_job")
    return Job.objects.filter(pk=number, owner=trial.owner_id).first() if number else None


def note_real_job(trial_id: int, real: Job) -> None:
    with locked(trial_id) as trial:
        trial.trial["real_job"] = real.pk
        record(trial, Event.Kind.REQUEST, f"The real job was submitted, as job {real.pk}.")


def pin(job_id: int, name: str, pinned: bool = True) -> None:
    """A pinned checkpoint is fetched, and pruned at neither end."""
    with locked(job_id) as job:
        checkpoint = checkpoints.of(job).filter(name=name.replace("\0", " ")).first()
        if checkpoint is None:
            why = "Only checkpoints need a pin." if name == endings.MODEL else "It may have been pruned."
            raise Http404(f"Job {job.pk} has no checkpoint “{name}”. {why}")
        checkpoint.pinned = pinned
        checkpoint.save()
        if pinned:
            checkpoints.want(checkpoints.chain(checkpoint) or [checkpoint])
        hints.wake(checkpoint.submission.account_id)


def remove_folders(job_id: int) -> None:
    """Whatever they hold that is not here."""
    with locked(job_id) as job:
        _check_finished(job)
        _order_removal(job)
        not_here = [Artifact.Stage.REMOTE, *Artifact.UNDER_WAY]
        checkpoints.discard(job.artifacts.filter(stage__in=not_here))
        record(job, Event.Kind.REQUEST, "Removal of its files from the cluster requested.")


def delete(job_id: int) -> None:
    """Remove a finished job with its files, here and on the cluster."""
    with locked(job_id) as job:
        _check_finished(job)
        _order_removal(job)
        kept = job.artifacts.exclude(file="").exclude(stage=Artifact.Stage.PRUNED)
        stored = list(kept.values_list("file", flat=True))
        storage.expect_removal(stored)
        folder = job.data_folder
        job.starts.update(packages={})
        job.delete()
    for name in stored:
        storage.remove(name)
    for local in (folder, storage.local(str(job_id))):  # with whatever a crash kept from being pruned
        shutil.rmtree(local, ignore_errors=True)


def _check_finished(job: Job) -> None:
    if not job.is_finished:
        advice = "Cancel it first." if job.can_cancel else "Wait for it to finish."
        raise IllegalMove(f"This job is still {job.state}. {advice}")


def _order_removal(job: Job) -> None:
    for last in submissions.folders(job):
        still_open = submissions.sharing(last).filter(closed=False).first()
        if still_open or not last.folder_removed:
            FolderRemoval.objects.create(
                account_id=last.account_id,
                token=(still_open or last).token,
                folder=last.folder,
                scheduler_id=still_open.scheduler_id if still_open else "",
                doubtful=still_open is not None and not still_open.scheduler_id,
            )
            hints.wake(last.account_id)
    job.submissions.update(folder_removed=True, tidy_due=None, kept_because="")
