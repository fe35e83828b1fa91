from typing import Any, cast

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from ninja import Query, Router, Status

from jobs.api import fields, paging
from jobs.api.refusal import Refusal
from jobs.models.notifications import Delivery, Destination, Topic
from jobs.notifications import destinations, hosts, outbox
from jobs.notifications.message import Message

router = Router()


def _destination(row: Destination) -> dict[str, Any]:
    return {"id": row.pk, "kind": row.kind, "name": row.name, "to": row.shown, "events": row.topics}


def _delivery(row: Delivery) -> dict[str, Any]:
    message = Message(**row.message)
    return {
        **{name: getattr(row, name) for name in ("id", "state", "attempts", "created", "sent")},
        "destination": row.destination_id,
        "to": row.destination.shown,
        "type": message.type,
        "subject": message.subject,
        "job": row.job_id,
        "error": row.error or None,
        "next_attempt": row.due if row.state == Delivery.State.PENDING else None,
    }


def _owner(request: HttpRequest) -> int:
    return cast(int, request.user.pk)


@router.get("/notifications")
def notification_settings(request: HttpRequest) -> dict[str, Any]:
    return {
        "mail": bool(settings.SMTP),
        "events": Topic.values,
        "webhook_hosts": hosts.allowed(),
        "destinations": [_destination(row) for row in destinations.of(_owner(request))],
    }


@router.post("/notifications/destinations", response={201: dict})
@sensitive_variables()
@sensitive_post_parameters()
def add_destination(request: HttpRequest) -> Status[dict[str, Any]]:
    try:
        data = fields.read(request, ["kind", "address", "name", "events"])
    except Refusal:  # its words name the unknown fields, and an address that was sent bare is one
        raise Refusal(422, "Send “kind” and “address”, and at most “name” and “events”, as a form or JSON.") from None
    topics = data.getlist("events") if "events" in data else None
    try:
        new = destinations.add(
            _owner(request), data.get("kind", ""), data.get("address", ""), data.get("name", ""), topics
        )
    except ValidationError as error:
        raise Refusal.of_fields(error.message_dict) from None
    return Status(201, {**_destination(new), "secret": destinations.signing_secret(new) or None})


@router.post("/notifications/destinations/{int:destination_id}")
def choose_events(request: HttpRequest, destination_id: int) -> dict[str, Any]:
    destination = destinations.get(_owner(request), destination_id)
    data = fields.read(request, ["events"])
    if "events" not in data:
        raise Refusal.of_fields({"events": ["Send the events to hear of, or an empty list for none."]})
    try:
        destinations.choose(destination, data.getlist("events"))
    except ValidationError as error:
        raise Refusal.of_fields(error.message_dict) from None
    return _destination(destination)


@router.delete("/notifications/destinations/{int:destination_id}", response={204: None})
def remove_destination(request: HttpRequest, destination_id: int) -> Status[None]:
    destinations.remove(destinations.get(_owner(request), destination_id))
    return Status(204, None)


@router.post("/notifications/destinations/{int:destination_id}/test", response={202: dict})
def send_test(request: HttpRequest, destination_id: int) -> Status[dict[str, Any]]:
    return Status(202, _delivery(destinations.send_test(destinations.get(_owner(request), destination_id))))


@router.get("/notifications/deliveries")
def list_deliveries(request: HttpRequest, response: HttpResponse, asked: Query[paging.NewestPage]) -> dict[str, Any]:
    page, count = paging.newest_first(request, response, outbox.of(_owner(request)), asked)
    return {"items": [_delivery(row) for row in page], "count": count}
