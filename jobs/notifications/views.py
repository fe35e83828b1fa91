"""The Notifications page. It never shows a webhook's address, not even one that it has just refused."""

import functools
from collections.abc import Callable
from typing import Any, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from django.views.decorators.http import require_POST, require_safe

from jobs.models.notifications import Delivery, Destination, Topic
from jobs.notifications import destinations, hosts, outbox
from jobs.notifications.message import Message
from jobs.states import IllegalMove

RECENT = 30
_JUST_ADDED = "destination-just-added"


@sensitive_variables()
@sensitive_post_parameters()
@login_required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _show(request, {})
    kind, address, name = (request.POST.get(field, "") for field in ("kind", "address", "name"))
    try:
        new = destinations.add(_owner(request), kind, address, name)
    except ValidationError as error:
        return _show(request, error.message_dict)
    request.session[_JUST_ADDED] = new.pk
    messages.success(request, f"{new} is saved.")
    return redirect("notifications:page")


@login_required
@require_safe
def deliveries(request: HttpRequest) -> HttpResponse:
    context = _deliveries(request)
    if request.GET.get("seen") == context["seen"]:
        return HttpResponse(status=204)
    return render(request, "notifications/deliveries.html", context)


def _button(action: Callable[[HttpRequest, Destination], str]) -> Callable[..., HttpResponse]:
    """`action` returns what to tell the user."""

    @functools.wraps(action)
    def view(request: HttpRequest, destination_id: int) -> HttpResponse:
        try:
            messages.success(request, action(request, destinations.get(_owner(request), destination_id)))
        except IllegalMove as error:
            messages.error(request, str(error))
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
        return redirect("notifications:page")

    return login_required(require_POST(view))


@_button
def choose(request: HttpRequest, destination: Destination) -> str:
    destinations.choose(destination, request.POST.getlist("events"))
    return (
        f"The events for {destination} are saved." if destination.topics else f"Nothing is sent to {destination} now."
    )


@_button
def send_test(request: HttpRequest, destination: Destination) -> str:
    destinations.send_test(destination)
    return f"A test is on its way to {destination}. Recent deliveries shows how it goes."


@_button
def remove(request: HttpRequest, destination: Destination) -> str:
    destinations.remove(destination)
    return f"{destination} is removed."


def _owner(request: HttpRequest) -> int:
    return cast(int, request.user.pk)


def _deliveries(request: HttpRequest) -> dict[str, Any]:
    rows = list(outbox.of(_owner(request))[:RECENT])
    pending = [row for row in rows if row.state == Delivery.State.PENDING]
    return {
        "deliveries": [(row, Message(**row.message)) for row in rows],
        "is_sending": bool(pending),
        "seen": f"{rows[0].pk if rows else 0}-{len(pending)}-{sum(row.attempts for row in rows)}",
    }


@sensitive_variables()
def _show(request: HttpRequest, errors: dict[str, list[str]]) -> HttpResponse:
    rows = list(destinations.of(_owner(request)))
    mailbox = next((row for row in rows if row.kind == Destination.Kind.EMAIL), None)
    just_added = request.session.pop(_JUST_ADDED, None)
    is_of_mail = request.POST.get("kind") == Destination.Kind.EMAIL
    known_address = mailbox.shown if mailbox else getattr(request.user, "email", "")
    context = {
        **_deliveries(request),
        "destinations": rows,
        "secret": next((destinations.signing_secret(row) for row in rows if row.pk == just_added), ""),
        "topics": Topic.choices,
        "hosts": hosts.allowed(),
        "mail_is_off": "" if settings.SMTP else destinations.MAIL_IS_OFF,
        "mail_address": request.POST.get("address", "") if is_of_mail else known_address,
        "mail_errors" if is_of_mail else "webhook_errors": errors,
        "webhook": {field: request.POST.get(field, "") for field in ("kind", "name")},
    }
    return render(request, "notifications/page.html", context, status=422 if errors else 200)
