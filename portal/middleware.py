from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django_htmx.http import HttpResponseClientRefresh

View = Callable[[HttpRequest], HttpResponse]


def whole_page_redirects(view: View) -> View:
    """Once a session has ended, a poll reloads its page instead of pasting the sign-in form into it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = view(request)
        if response.status_code == 302 and "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        return response

    return middleware
