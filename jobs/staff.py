"""The guard of what only staff see: everybody's usage, what needs attention, and the audit."""

import functools
from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse

from jobs.api.refusal import Refusal

_ONLY = "This is for the portal's staff only."


def includes(user: object) -> bool:
    return bool(getattr(user, "is_staff", False))


def check(user: Any) -> None:
    if not user.is_staff:
        raise Refusal(403, _ONLY)


def required(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """For a page. A stranger is sent to sign in."""

    @functools.wraps(view)
    def guarded(request: HttpRequest, **parts: object) -> HttpResponse:
        if not request.user.is_staff:
            raise PermissionDenied(_ONLY)
        return view(request, **parts)

    return login_required(guarded)
