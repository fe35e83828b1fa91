"""Refusals that need only a request's headers, and so come before its body is read."""

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse

from jobs.intake import receiving
from portal import refusals
from portal.middleware import View
from portal.throttling import addresses, guesses
from portal.throttling.counters import Counter
from portal.tokens import bearer

STRANGER_BODY_BYTES = 64 << 10


def limit_rate(view: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path == "/healthz":
            return view(request)
        counter = _counter(request)
        if seconds := counter.take():
            detail = (
                f"Too many requests: the limit is {counter.most:,} in {counter.seconds:g} seconds. "
                f"This one was not carried out. Try again in {seconds} s."
            )
            return refusals.too_many(request, detail, seconds)
        if refusals.is_api(request) and bearer.sent(request) and not bearer.token(request):
            try:
                guesses.note_wrong(request, "tokens")
            except guesses.TooMany as error:
                return refusals.too_many(request, f"The portal does not know this token. {error}", error.seconds)
        return view(request)

    return middleware


def limit_size(view: View) -> View:
    """A dataset's bytes come by PUT, and are held to the size that was announced."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = _length(request) if request.method == "POST" else 0
        is_page = not refusals.is_api(request)
        # The CSRF check would store a stranger's files before any view asks who sent them.
        if is_page and length > STRANGER_BODY_BYTES and not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        if length > receiving.most_body_bytes(is_page):
            return refusals.too_large(request, receiving.body_too_large(length))
        return view(request)

    return middleware


def _counter(request: HttpRequest) -> Counter:
    """A user's pages and tokens count apart, so that a script gone wild does not keep anyone from revoking it."""
    if refusals.is_api(request):
        token = bearer.token(request)
        key = f"api/{token.user_id}" if token and not token.has_expired else ""
    else:
        key = f"pages/{request.user.pk}" if request.user.is_authenticated else ""
    if key:
        return Counter(key, settings.MAX_REQUESTS, settings.REQUEST_WINDOW_SECONDS)
    return Counter(f"stranger/{addresses.of(request)}", settings.MAX_STRANGER_REQUESTS, settings.REQUEST_WINDOW_SECONDS)


def _length(request: HttpRequest) -> int:
    """As Django reads it: without a length, a body is empty."""
    try:
        return int(request.META.get("CONTENT_LENGTH") or 0)
    except ValueError:
        return 0
