"""A browser's trips to the provider. They are kept in a signed cookie, so a stranger's visit writes no row."""

import dataclasses
import time
from dataclasses import dataclass

from django.conf import settings
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare

from portal.campus.failures import Stale
from portal.campus.provider import Flow

SECONDS = 900
MOST_NEXT = 600
_MOST_TRIPS = 3  # several tabs may sign in at once, and a cookie holds 4 kB
_SALT = "trips to the campus's provider"


@dataclass(frozen=True)
class Trip:
    flow: Flow
    next: str
    linking: int | None  # the user who asked to be linked
    began: float = dataclasses.field(default_factory=time.time)


def add(request: HttpRequest, response: HttpResponse, trip: Trip) -> None:
    _write(response, [*_read(request), trip][-_MOST_TRIPS:])


def find(request: HttpRequest) -> Trip:
    for trip in _read(request):
        if constant_time_compare(trip.flow.state, request.GET.get("state", "")):
            return trip
    raise Stale


def remove(request: HttpRequest, response: HttpResponse, trip: Trip) -> None:
    _write(response, [each for each in _read(request) if each != trip])


def _read(request: HttpRequest) -> list[Trip]:
    try:
        rows = signing.loads(request.COOKIES.get(settings.CAMPUS_COOKIE_NAME, ""), salt=_SALT)
    except signing.BadSignature:
        return []
    trips = [Trip(Flow(*flow), *rest) for flow, *rest in rows]
    return [trip for trip in trips if time.time() < trip.began + SECONDS]


def _write(response: HttpResponse, trips: list[Trip]) -> None:
    response.set_cookie(
        settings.CAMPUS_COOKIE_NAME,
        signing.dumps([dataclasses.astuple(trip) for trip in trips], salt=_SALT),
        max_age=SECONDS if trips else 0,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
