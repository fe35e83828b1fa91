import errno
import re
from collections.abc import Callable

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRefresh

from portal.refusals import is_api

View = Callable[[HttpRequest], HttpResponse]

PERMISSIONS = "camera=(), display-capture=(), geolocation=(), microphone=(), payment=(), usb=()"
DISK_IS_FULL = (
    "The portal's disk is full, so this was not done. Jobs on the clusters go on, and nothing is lost. "
    "Tell the portal's staff, then try again."
)


class FullDisk(MiddlewareMixin):
    """Answers without the database or a session, which may need the disk too."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        from_files = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        from_database = isinstance(error, OperationalError) and re.search("disk is full|No space left", str(error))
        if not (from_files or from_database):
            return None
        if is_api(request):
            return JsonResponse({"detail": DISK_IS_FULL, "errors": {}}, status=507)
        return HttpResponse(DISK_IS_FULL, content_type="text/plain; charset=utf-8", status=507)

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        """The CSRF check would store a page's uploads first, where no middleware hears of an exception."""
        try:
            if request.method == "POST" and not is_api(request):
                request.POST  # noqa: B018
        except OSError as error:
            if response := self.process_exception(request, error):
                return response
            raise
        return None


def guarding_headers(view: View) -> View:
    """Those that Django has no setting for."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = view(request)
        response.setdefault("Permissions-Policy", PERMISSIONS)
        response.setdefault("Cross-Origin-Resource-Policy", "same-origin")
        # Some of the API's answers hold a new secret. A page that does says so itself.
        is_json = response.get("Content-Type", "").startswith("application/json")
        response.setdefault("Cache-Control", "no-store" if is_json else "private")
        return response

    return middleware


def whole_page_redirects(view: View) -> View:
    """Once a session has ended, a poll reloads its page instead of pasting the sign-in form into it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = view(request)
        if response.status_code == 302 and "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        return response

    return middleware
