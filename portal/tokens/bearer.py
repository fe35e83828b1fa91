"""The token that a request carries."""

from typing import cast

from django.http import HttpRequest

from portal.models import ApiToken

_FOUND = "gpuportal.token"


def sent(request: HttpRequest) -> str:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return str(secret).strip() if scheme.lower() == "bearer" else ""


def token(request: HttpRequest) -> ApiToken | None:
    """It may have expired. The rate limit and the API share one query."""
    if _FOUND not in request.META:
        request.META[_FOUND] = ApiToken.find(secret) if (secret := sent(request)) else None
    return cast(ApiToken | None, request.META[_FOUND])
