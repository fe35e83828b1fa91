"""Lease a destination, send what is due to it, and write down how that went."""

import logging
import secrets
import threading
import traceback
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from jobs import units
from jobs.models.notifications import Delivery, Destination
from jobs.notifications import destinations, message, news, outbox
from workers.notifying import mail, webhooks
from workers.notifying.attempt import Undelivered

logger = logging.getLogger(__name__)
AT_ONCE = 4  # a worker has this many threads more than its other tasks need
BATCH = 20
LONGEST_WAIT_SECONDS = 3600
_LOOKUP_SECONDS = 60  # no deadline can cut short the lookup of a name
_slots = threading.BoundedSemaphore(AT_ONCE)


def scan() -> None:
    """Find the work whose message was lost, or that had to wait."""
    news.conclude_sweeps()
    news.tell_sign_ins()
    free = _due().filter(destination__lease_until__lte=timezone.now())
    for destination_id in dict.fromkeys(free.values_list("destination", flat=True)):
        outbox.wake(destination_id)


def send_due(destination_id: int) -> None:
    """Returns at once if every slot is taken, or another thread has this destination. The next scan comes back."""
    if not _slots.acquire(blocking=False):
        return
    try:
        has_more = _send_batch(destination_id)
    finally:
        _slots.release()
    if has_more:
        outbox.wake(destination_id)


def _due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=Delivery.State.PENDING, due__lte=timezone.now()).order_by("due", "id")


def _send_batch(destination_id: int) -> bool:
    token, row = secrets.token_hex(16), Destination.objects.filter(pk=destination_id)
    if not _due().filter(destination=destination_id).exists():
        return False
    if not row.filter(lease_until__lte=timezone.now()).update(lease_token=token, lease_until=_expiry()):
        return False
    lease = row.filter(lease_token=token)
    for _ in range(BATCH):
        delivery = _due().filter(destination=destination_id).select_related("destination__owner").first()
        if delivery is None or not lease.update(lease_until=_expiry()):
            break
        _try(delivery)
    lease.update(lease_token="", lease_until=timezone.now())
    return _due().filter(destination=destination_id).exists()


def _expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.NOTIFY_SECONDS + _LOOKUP_SECONDS)


def _try(delivery: Delivery) -> None:
    try:
        _send(delivery)
    except Undelivered as failure:
        logger.warning("Delivery %s was not sent: %s", delivery.pk, failure)
        _note_failure(delivery, failure)
    except Exception as error:
        # Without the error's own words, which could hold a webhook's address.
        where = "".join(traceback.format_tb(error.__traceback__))
        logger.error("Delivery %s met a %s:\n%s", delivery.pk, type(error).__name__, where)
        _note_failure(delivery, Undelivered("A fault of the portal stopped it. Its staff can see the worker's log."))
    else:
        sent = {"state": Delivery.State.SENT, "sent": timezone.now(), "error": ""}
        Delivery.objects.filter(pk=delivery.pk).update(**sent, attempts=F("attempts") + 1)


def _send(delivery: Delivery) -> None:
    destination = delivery.destination
    if destination.is_removed:
        raise Undelivered(destinations.REMOVED, is_final=True)
    if not destination.owner.is_active:
        raise Undelivered("Its user has been deactivated.", is_final=True)
    (mail if destination.kind == Destination.Kind.EMAIL else webhooks).send(delivery)


@transaction.atomic
def _note_failure(delivery: Delivery, failure: Undelivered) -> None:
    pending = Delivery.objects.filter(destination=delivery.destination_id, state=Delivery.State.PENDING)
    this = pending.filter(pk=delivery.pk)
    # Someone is watching a test, and wants its answer.
    if failure.is_final or delivery.message["type"] == message.TEST:
        this.update(state=Delivery.State.FAILED, error=str(failure), attempts=F("attempts") + 1)
        return
    now = timezone.now()

    def after(failures: int) -> datetime:
        seconds = max(settings.NOTIFY_RETRY_SECONDS * 2 ** min(failures, 20), failure.wait)
        return now + timedelta(seconds=min(seconds, LONGEST_WAIT_SECONDS))

    # The others would fare no better just now, and each would take its own deadline to show it.
    others = pending.exclude(pk=delivery.pk).exclude(key__startswith=f"{message.TEST}:")
    others.filter(due__lt=after(0)).update(due=after(0), error=str(failure))
    this.update(
        due=after(delivery.attempts) + timedelta(microseconds=1), error=str(failure), attempts=F("attempts") + 1
    )
    gave_up = f"{failure} The portal gave up after {units.duration(settings.NOTIFY_GIVE_UP_SECONDS)}."
    oldest = now - timedelta(seconds=settings.NOTIFY_GIVE_UP_SECONDS)
    pending.filter(created__lte=oldest).update(state=Delivery.State.FAILED, error=gave_up)
