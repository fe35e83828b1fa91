"""Write deliveries, list them, and forget old ones."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from jobs import hints
from jobs.models import Job
from jobs.models.notifications import Delivery, Destination
from jobs.notifications.message import Message
from jobs.states import FINISHED


def destinations(owner_id: int) -> list[Destination]:
    """Those to which something can be sent."""
    found = Destination.objects.filter(owner=owner_id, owner__is_active=True, is_removed=False)
    return list(found if settings.SMTP else found.exclude(kind=Destination.Kind.EMAIL))


def post(
    to: Sequence[Destination], key: str, message: Message, job_id: int | None = None, sweep_id: int | None = None
) -> None:
    """For each that has not had this key. The constraint decides between two transactions that both think so."""
    told = set(Delivery.objects.filter(destination__in=to, key=key).values_list("destination", flat=True))
    fields = {"key": key, "message": message.to_json(), "job_id": job_id, "sweep_id": sweep_id}
    new = [Delivery(destination=destination, **fields) for destination in to if destination.pk not in told]
    Delivery.objects.bulk_create(new, ignore_conflicts=True)
    for delivery in new:
        wake(delivery.destination_id)


def wake(destination_id: int) -> None:
    hints.send("workers.notify", destination_id)


def of(owner_id: int) -> QuerySet[Delivery]:
    return Delivery.objects.filter(destination__owner=owner_id).select_related("destination")


def prune() -> None:
    """Those of an unfinished job or sweep stay, since they are the record of what has been told."""
    oldest = timezone.now() - timedelta(seconds=settings.KEEP_DELIVERIES_SECONDS)
    unfinished = Job.objects.exclude(state__in=FINISHED)
    goes_on = Q(Exists(unfinished.filter(pk=OuterRef("job")))) | Exists(unfinished.filter(sweep=OuterRef("sweep")))
    Delivery.objects.filter(created__lt=oldest).exclude(state=Delivery.State.PENDING).exclude(goes_on).delete()
    Destination.objects.filter(is_removed=True, lease_until__lt=oldest, deliveries=None).delete()
