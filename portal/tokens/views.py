"""The Tokens page. A new secret is in the answer to its POST, because a redirect would have to store it."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.models import User
from portal.tokens import actions

LIFETIMES = {"7": "In 7 days", "30": "In 30 days", "90": "In 90 days", "365": "In a year", "": "Never"}


@login_required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _show(request)
    try:
        made, secret = actions.create(cast(User, request.user), request.POST)
    except ValidationError as error:
        return _show(request, 422, errors=error.message_dict, entered=request.POST)
    return _show(request, made=made, secret=secret)


@login_required
@require_POST
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    try:
        actions.revoke(cast(User, request.user), token_id)
    except Http404 as error:
        messages.error(request, str(error))
    else:
        messages.success(request, "The token is revoked. Jobs that were submitted with it go on.")
    return redirect("tokens:list")


def _show(request: HttpRequest, status: int = 200, **more: object) -> HttpResponse:
    context = {
        "tokens": actions.of(cast(User, request.user)),
        "lifetimes": LIFETIMES,
        "entered": {"days": "90"},
        "address": request.build_absolute_uri("/").rstrip("/"),
    }
    return render(request, "tokens/list.html", context | more, status=status)
