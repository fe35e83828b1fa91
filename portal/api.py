"""/api/v1: tokens, the shared refusal body, and the routes that are not about one job."""

import dataclasses
from typing import Any

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError
from ninja.security import HttpBearer

from clusters import access, offers
from jobs.api import paging, routes
from jobs.api.refusal import Refusal
from jobs.attention import api as attention
from jobs.comparing import api as comparing
from jobs.datasets import api as datasets
from jobs.environments import api as environments
from jobs.environments import choosing
from jobs.groups import api as groups
from jobs.hours import api as hours
from jobs.intake import receiving
from jobs.models import Job
from jobs.notifications import api as notifications
from jobs.occupancy import api as occupancy
from jobs.secrets import api as secrets
from jobs.states import IllegalMove
from jobs.sweeps import api as sweeps
from portal import refusals
from portal.middleware import View
from portal.models import ApiToken, User
from portal.tokens import api as tokens
from portal.tokens import bearer


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> ApiToken | None:
        if (found := bearer.token(request)) is None:
            return None
        if found.has_expired:
            raise Refusal(401, f"This token expired on {found.expires:%Y-%m-%d}. Make another on the Tokens page.")
        found.note_use()
        request.user = found.user
        return found


api = NinjaAPI(title="gpuportal", version="1", auth=TokenAuth(), docs_url=None, openapi_url=None)
api.add_router("", routes.router)
api.add_router("", environments.router)
api.add_router("", datasets.router)
api.add_router("", secrets.router)
api.add_router("", groups.router)
api.add_router("", sweeps.router)
api.add_router("", comparing.router)
api.add_router("", tokens.router)
api.add_router("", notifications.router)
api.add_router("", occupancy.router)
api.add_router("", hours.router)
api.add_router("", attention.router)


@api.get("/clusters")
@paging.paged
def clusters(request: HttpRequest) -> list[dict[str, Any]]:
    assert isinstance(request.user, User)
    return [
        {
            "name": name,
            "scheduler": account.cluster.scheduler,
            "practice": account.cluster.practice,
            "pools": list(account.cluster.pools.filter(enabled=True).values("name", "title", "reaches", "risks")),
            "environments": choosing.usable(request.user.pk, account),
            "offers": dataclasses.asdict(offers.of(account)),
        }
        for name, account in access.accounts_of(request.user).items()
    ]


def wrong_method_refusals(view: View) -> View:
    """Middleware: django-ninja answers a wrong method in plain text, past its exception handlers."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = view(request)
        if response.status_code != 405 or not refusals.is_api(request):
            return response
        refusal = _refuse(request, Refusal(405, f"This route takes {response['Allow']}."))
        refusal["Allow"] = response["Allow"]
        return refusal

    return middleware


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return _refuse(request, Http404("The API has no such route. Routes have no trailing slash."))


def _refuse(request: HttpRequest, error: Any) -> HttpResponse:
    refusal = _as_refusal(error)
    response = JsonResponse({"detail": str(refusal), "errors": refusal.errors}, status=refusal.status)
    if refusal.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case AuthenticationError():
            return Refusal(401, "Send “Authorization: Bearer TOKEN”, with a valid token from the Tokens page.")
        case Http404():
            return Refusal(404, str(error))
        case Job.DoesNotExist():
            return Refusal(404, "This job has just been deleted.")
        case IllegalMove():
            return Refusal(409, str(error))
        case RequestDataTooBig() | TooManyFieldsSent():
            return Refusal(413, refusals.TOO_MUCH_TEXT)
        case TooManyFilesSent():
            return Refusal(413, receiving.too_many_files())
        case ValidationError():
            return Refusal.of_fields({str(fault["loc"][-1]): [f"{fault['msg']}."] for fault in error.errors})
        case _:
            return Refusal(422, f"The multipart body cannot be read: {error}")


for _kind in (
    *(Refusal, AuthenticationError, Http404, Job.DoesNotExist, IllegalMove),
    *(RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent, ValidationError, MultiPartParserError),
):
    api.add_exception_handler(_kind, _refuse)
