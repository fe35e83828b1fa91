"""What users do to their mail address and webhooks, by page or API. Bad input raises a ValidationError by field."""

import base64
import contextlib
import re
import secrets
import uuid
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from clusters import sealing
from gpuportal.schedulers.errors import LoginRefused
from jobs.models.notifications import Delivery, Destination, Topic
from jobs.notifications import hosts, message, outbox, wording
from jobs.states import IllegalMove

MOST_WEBHOOKS = 10
TESTS_AN_HOUR = 20
USUAL_TOPICS = [topic for topic in Topic.values if topic not in (Topic.CANCELLED, Topic.QUEUED)]
MAIL_IS_OFF = "Mail is off, because this portal has no mail server. Its staff can set one."
REMOVED = "The destination was removed first."
_MAILBOX = re.compile(r"[\w.+'=%&/-]{1,64}@[a-z0-9.-]{1,189}", re.ASCII)


def of(owner_id: int) -> QuerySet[Destination]:
    return Destination.objects.filter(owner=owner_id, is_removed=False)


def get(owner_id: int, destination_id: int) -> Destination:
    if destination := of(owner_id).filter(pk=destination_id).first():
        return destination
    raise Http404("You have no such destination. It may have been removed.")


@sensitive_variables()
def add(owner_id: int, kind: str, address: str, name: str = "", topics: Collection[str] | None = None) -> Destination:
    """A mail address takes the place of the last, and by default takes over its topics."""
    address, name = address.replace("\ufeff", "").strip(), message.line(name, 1000)
    if kind not in Destination.Kind.values:
        raise ValidationError({"kind": f"Choose one of: {', '.join(Destination.Kind.values)}."})
    if len(name) > 100:
        raise ValidationError({"name": "The name can have at most 100 characters."})
    chosen = None if topics is None else _topics(topics)
    with transaction.atomic():
        _lock(owner_id)
        new = _mailbox(owner_id, address) if kind == Destination.Kind.EMAIL else _webhook(owner_id, kind, address)
        new.name, new.topics = name, new.topics if chosen is None else chosen
        new.save(update_fields=["name", "topics"] if new.pk else None)
    return new


def choose(destination: Destination, topics: Collection[str]) -> None:
    destination.topics = _topics(topics)
    destination.save(update_fields=["topics"])


def remove(destination: Destination) -> None:
    with transaction.atomic():
        gone = {"is_removed": True, "sealed_url": "", "sealed_secret": "", "lease_token": ""}
        Destination.objects.filter(pk=destination.pk).update(**gone, lease_until=timezone.now())
        destination.deliveries.filter(state=Delivery.State.PENDING).update(state=Delivery.State.FAILED, error=REMOVED)


def send_test(destination: Destination) -> Delivery:
    if destination.kind == Destination.Kind.EMAIL and not settings.SMTP:
        raise IllegalMove(MAIL_IS_OFF)
    key = f"{message.TEST}:{uuid.uuid4().hex}"
    with transaction.atomic():
        _lock(destination.owner_id)
        recent = outbox.of(destination.owner_id).filter(created__gt=timezone.now() - timedelta(hours=1))
        if recent.filter(key__startswith=f"{message.TEST}:").count() >= TESTS_AN_HOUR:
            raise IllegalMove(f"You have sent {TESTS_AN_HOUR} tests within an hour, which is the most. Try later.")
        outbox.post([destination], key, wording.of_test())
    return destination.deliveries.get(key=key)


def signing_secret(destination: Destination) -> str:
    return sealing.unseal(destination.sealed_secret) if destination.sealed_secret else ""


def _lock(owner_id: int) -> None:
    get_user_model().objects.select_for_update(no_key=True).get(pk=owner_id)


def _topics(given: Collection[str]) -> list[str]:
    names = {name for text in given for name in text.replace(",", " ").split()}
    if names - {*Topic.values}:
        raise ValidationError({"events": f"Choose from: {', '.join(Topic.values)}."})
    return [topic for topic in Topic.values if topic in names]


def _mailbox(owner_id: int, text: str) -> Destination:
    address = _mail_address(text)
    last = of(owner_id).filter(kind=Destination.Kind.EMAIL).first()
    if last and last.shown == address:
        return last
    new = Destination(owner_id=owner_id, kind=Destination.Kind.EMAIL, shown=address, topics=USUAL_TOPICS)
    if last:
        # What waits goes to the new address, since the old one may be why it waits.
        pending = list(last.deliveries.filter(state=Delivery.State.PENDING).values_list("pk", flat=True))
        Destination.objects.filter(pk=last.pk).update(is_removed=True, lease_token="", lease_until=timezone.now())
        new.topics = last.topics
        new.save()
        Delivery.objects.filter(pk__in=pending).update(destination=new, due=timezone.now())
    return new


def _mail_address(text: str) -> str:
    """Also as it is copied from a mail program: Ada <ada@example.org>."""
    pasted = re.fullmatch(r"[^<>@\r\n]*<([^<>]+)>", text)
    local, _, domain = (pasted[1] if pasted else text).removeprefix("mailto:").rpartition("@")
    with contextlib.suppress(UnicodeError, ValidationError):
        address = f"{local}@{domain[:300].lower().encode('idna').decode()}"
        validate_email(address)
        if _MAILBOX.fullmatch(address):
            return address
    raise ValidationError({"address": "Give one mail address, such as ada@example.org, with ASCII before the @."})


@sensitive_variables()
def _webhook(owner_id: int, kind: str, url: str) -> Destination:
    try:
        target = hosts.check(url)
    except hosts.NotAllowed as error:
        raise ValidationError({"address": str(error)}) from None
    others = list(of(owner_id).exclude(kind=Destination.Kind.EMAIL))
    if len(others) >= MOST_WEBHOOKS:
        raise ValidationError({"address": f"You have {MOST_WEBHOOKS} webhooks, which is the most. Remove one first."})
    for other in others:
        with contextlib.suppress(LoginRefused):
            if sealing.unseal(other.sealed_url) == url:
                raise ValidationError({"address": f"You have this webhook already, as {other}."})
    new = Destination(owner_id=owner_id, kind=kind, shown=target.host, topics=USUAL_TOPICS)
    new.sealed_url = sealing.seal(url)
    if kind == Destination.Kind.JSON:
        new.sealed_secret = sealing.seal(f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}")
    return new
