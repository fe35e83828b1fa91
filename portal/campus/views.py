"""The pages of campus sign-in.

A trip to the provider begins with a link and not a form, because browsers hold every redirect after a form to the
policy's `form-action`. So beginning changes nothing, and linking is confirmed by a form afterwards.
"""

import dataclasses
import functools
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.request import split_domain_port
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.http import url_has_allowed_host_and_scheme, urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET

from portal import passwords
from portal.campus import claims, identities, provider, trips
from portal.campus.claims import Visitor
from portal.campus.configuration import Campus
from portal.campus.failures import Failure, Stale
from portal.middleware import View
from portal.models import User

_WAITING = "campus_visitor"


def _page(view: Callable[[HttpRequest, Campus], HttpResponse]) -> View:
    @functools.wraps(view)
    def page(request: HttpRequest) -> HttpResponse:
        if settings.OIDC is None:
            raise Http404("This portal has no campus sign-in.")
        try:
            return view(request, settings.OIDC)
        except Failure as failure:
            return _failed(request, failure)

    return never_cache(page)


@require_GET
@_page
def sign_in(request: HttpRequest, campus: Campus) -> HttpResponse:
    return _leave(request, campus, linking=None)


@require_GET
@_page
def link(request: HttpRequest, campus: Campus) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect_to_login(reverse("password"))  # not back here, where the sign-in form may not lead
    return _leave(request, campus, linking=request.user.pk)


@require_GET
@_page
def callback(request: HttpRequest, campus: Campus) -> HttpResponse:
    trip = trips.find(request)
    try:
        visitor = claims.read(campus, provider.finish(campus, _callback(), trip.flow, request.GET.dict()))
        response = _receive(request, visitor, trip)
    except Failure as failure:
        response = _failed(request, failure, trip.next)
    trips.remove(request, response, trip)
    return response


@sensitive_post_parameters()
@_page
def confirm(request: HttpRequest, campus: Campus) -> HttpResponse:
    """Asks before it links a campus account to a user, and before it gives a newcomer another name."""
    waiting = request.session.get(_WAITING)
    if not waiting or time.time() > waiting["until"] or waiting["linking"] not in (None, request.user.pk):
        raise Stale
    visitor = Visitor(**waiting["visitor"])
    if request.method == "POST" and request.POST.get("subject") != visitor.subject:
        raise Stale  # another tab has brought another account since this page was read
    if waiting["linking"] is not None:
        return _confirm_link(request, visitor)
    if request.method == "POST":
        return _enter(request, identities.enrol(visitor), waiting["next"])
    context = {"visitor": visitor, "name": identities.free_name(visitor.name)}
    return render(request, "registration/campus_name.html", context)


def _leave(request: HttpRequest, campus: Campus, linking: int | None) -> HttpResponse:
    wanted = iri_to_uri(request.GET.get("next", ""))
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    wanted = wanted if is_ours and len(wanted) <= trips.MOST_NEXT else reverse("jobs:list")
    here = split_domain_port(request.get_host())[0].strip("[]")
    if here != urlsplit(settings.PUBLIC_URL).hostname and "moved" not in request.GET:
        # The provider sends the browser to the public name, where a cookie that was set under this one is not seen.
        return HttpResponseRedirect(f"{settings.PUBLIC_URL}{request.path}?{urlencode({'next': wanted, 'moved': '1'})}")
    address, flow = provider.begin(campus, _callback())
    response = HttpResponseRedirect(address)
    trips.add(request, response, trips.Trip(flow, wanted, linking))
    return response


def _receive(request: HttpRequest, visitor: Visitor, trip: trips.Trip) -> HttpResponse:
    if trip.linking is not None:
        if not isinstance(request.user, User) or request.user.pk != trip.linking:
            raise Stale
        identities.check_linkable(visitor, request.user)
    elif user := identities.admit(visitor):
        return _enter(request, user, trip.next)
    elif identities.free_name(visitor.name) == visitor.name:
        return _enter(request, identities.enrol(visitor), trip.next)
    request.session.cycle_key()  # whoever knew the old key must not be able to confirm
    waiting = {"visitor": dataclasses.asdict(visitor), "next": trip.next, "linking": trip.linking}
    request.session[_WAITING] = {**waiting, "until": time.time() + trips.SECONDS}
    return redirect("campus:confirm")


def _confirm_link(request: HttpRequest, visitor: Visitor) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)
    is_sent, form = request.method == "POST", None
    if passwords.must_repeat(request, user):
        form = passwords.RepeatForm(user, request.POST if is_sent else None, label_suffix="")
    if is_sent and (form is None or form.is_valid()):
        identities.link(visitor, user)
        del request.session[_WAITING]
        messages.success(request, f"The campus account {visitor.name} now signs you in as {user}.")
        return redirect("password")
    page = render(request, "registration/campus_link.html", {"visitor": visitor, "form": form})
    return passwords.with_status(page, form)


def _enter(request: HttpRequest, user: User, wanted: str) -> HttpResponse:
    auth.login(request, user)
    request.session.pop(_WAITING, None)
    return HttpResponseRedirect(wanted)


def _callback() -> str:
    return f"{settings.PUBLIC_URL}{reverse('campus:callback')}"


def _failed(request: HttpRequest, failure: Failure, wanted: str = "") -> HttpResponse:
    context = {"failure": failure, "next": wanted or request.GET.get("next", "")}
    return render(request, "registration/campus_failure.html", context, status=failure.status)
