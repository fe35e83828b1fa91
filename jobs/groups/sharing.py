"""Share a job with one of its owner's groups."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, QuerySet

from jobs.models import Event, Group, Job
from jobs.transitions import change_all, locked, record


def groups_of(user_id: int | None) -> QuerySet[Group]:
    return Group.objects.filter(memberships__user=user_id) if user_id else Group.objects.none()


def choose(user_id: int, name: str) -> Group | None:
    """An empty name is no group."""
    if not (name := name.strip()):
        return None
    groups = {group.name: group for group in groups_of(user_id)}
    if name not in groups:
        advice = f"Choose one of {', '.join(groups)}, or none." if groups else "Ask the staff to add you to one."
        raise ValidationError(f"You are in no group “{name[:100]}”. {advice}")
    return groups[name]


def share(job_id: int, group: Group | None) -> None:
    with locked(job_id) as job:
        change(job, group)


@transaction.atomic
def share_all(jobs: QuerySet[Job], group: Group | None) -> list[int]:
    """Returns those that it changed, which leaves out any that is locked just now."""
    return change_all(jobs, _told(group), group=group)


def change(job: Job, group: Group | None) -> None:
    """Call with the job locked."""
    if job.group != group:
        job.group = group
        record(job, Event.Kind.REQUEST, _told(group))


def drop_leavers(group: Group) -> None:
    """Members cannot see these jobs any more. This has their pages say so, and keeps them private on a return."""
    group.jobs.exclude(owner__in=group.memberships.values("user")).update(group=None, revision=F("revision") + 1)


def _told(group: Group | None) -> str:
    return f"Shared with the group {group}." if group else "No longer shared."
