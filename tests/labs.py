"""Groups, limits and spent hours, as staff and workers would have made them."""

from datetime import timedelta

from django.utils import timezone

from jobs.models import Group, Job, Quota, Start


def group(name, *people, leads=(), guests=(), **limits):
    made = Group.objects.create(name=name)
    for person in (*people, *leads, *guests):
        made.memberships.create(user=person.user, is_lead=person in leads, is_guest=person in guests)
    if limits:
        Quota.objects.create(group=made, **limits)
    return made


def limit(person, **limits):
    Quota.objects.update_or_create(user=person.user, defaults=limits)


def spend(person, gpu_hours):
    """In the last second, so that they lie in the present period whenever the test runs."""
    now = timezone.now()
    began, gpus = now - timedelta(seconds=1), round(gpu_hours * 3600)
    return Start.objects.create(owner=person.user, number=1, gpus=gpus, began=began, last_seen=now, ended=now)


def states(*jobs):
    return [Job.objects.get(pk=job.pk).state for job in jobs]


def act(person, job, action, status=202, **fields):
    response = person.api.post(f"/api/v1/jobs/{job.pk}/{action}", fields)
    assert response.status_code == status, response.content
    return response.json()
