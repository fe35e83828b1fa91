"""Refusals for a limit, each in the form that its client reads."""

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers
from django.views import defaults

from jobs.intake import receiving

TOO_MUCH_TEXT = "The request's text fields are too large or too many. Send data as files."


def is_api(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def too_many(request: HttpRequest, detail: str, seconds: int) -> HttpResponse:
    response = _refuse(request, 429, detail)
    response["Retry-After"] = seconds
    return response


def too_large(request: HttpRequest, detail: str) -> HttpResponse:
    return _refuse(request, 413, detail)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django answers its own limits on a form with a bare 400."""
    if isinstance(exception, TooManyFilesSent):
        return too_large(request, receiving.too_many_files())
    if isinstance(exception, RequestDataTooBig | TooManyFieldsSent):
        return too_large(request, TOO_MUCH_TEXT)
    return defaults.bad_request(request, exception)


def _refuse(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    response: HttpResponse
    if is_api(request):
        response = JsonResponse({"detail": detail, "errors": {}}, status=status)
    elif "text/html" in request.headers.get("Accept", ""):
        response = render(request, f"{status}.html", {"detail": detail}, status=status)
    else:
        # Not JSON, which a page's script would take for its data.
        response = HttpResponse(detail, content_type="text/plain; charset=utf-8", status=status)
    add_never_cache_headers(response)
    return response
