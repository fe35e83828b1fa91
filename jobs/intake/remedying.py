"""Apply a finding's remedy: a resume with its changes, of a job that is at rest or still on the cluster."""

from django.http import QueryDict

from gpuportal.doctor.findings import Finding, Remedy
from jobs import actions
from jobs.intake import prefill
from jobs.intake.draft import Draft
from jobs.models import Job
from jobs.states import IllegalMove


def find(job: Job, label: str) -> Remedy:
    if not job.can_remedy:
        raise IllegalMove(f"This job is {actions.situation(job)}, so it cannot be resumed with a change.")
    for finding in map(Finding.from_json, job.findings):
        for remedy in finding.remedies:
            if remedy.label == label:
                return remedy
    raise IllegalMove(f"“{label[:100]}” is not among the remedies that this job's findings offer now.")


def fields(job: Job, remedy: Remedy) -> QueryDict:
    return prefill.like(job, prefill.as_fields(remedy.changes))


def apply(job: Job, remedy: Remedy, draft: Draft) -> None:
    """A job that runs saves and leaves first."""
    draft.resume(job.pk, check=lambda locked: find(locked, remedy.label))
