from typing import Any, cast

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from ninja import Router, Status

from jobs.api import fields, paging
from jobs.api.refusal import Refusal
from portal.models import ApiToken
from portal.tokens import actions

Json = dict[str, Any]
router = Router()


def _in_use(request: HttpRequest) -> ApiToken:
    return cast(ApiToken, request.auth)  # type: ignore[attr-defined]


def _shape(token: ApiToken, request: HttpRequest) -> Json:
    return {
        **{name: getattr(token, name) for name in ("id", "name", "created", "expires", "last_used")},
        "expired": token.has_expired,
        "current": token == _in_use(request),
    }


@router.get("/me")
def me(request: HttpRequest) -> Json:
    token = _in_use(request)
    return {
        "username": token.user.username,
        "staff": token.user.is_staff,
        "token": _shape(token, request),
        "limits": {"upload_bytes": settings.MAX_UPLOAD_BYTES, "project_files": settings.MAX_PROJECT_FILES},
    }


@router.get("/tokens")
@paging.paged
def list_tokens(request: HttpRequest) -> list[Json]:
    return [_shape(token, request) for token in actions.of(_in_use(request).user)]


@router.post("/tokens", response={201: dict})
def create_token(request: HttpRequest, response: HttpResponse) -> Status[Json]:
    maker = _in_use(request)
    try:
        # An expiry would mean nothing if a token could make one that outlasts it.
        token, secret = actions.create(maker.user, fields.read(request, actions.TokenForm.base_fields), maker.expires)
    except ValidationError as error:
        raise Refusal.of_fields(error.message_dict) from None
    response["Cache-Control"] = "no-store"
    return Status(201, {**_shape(token, request), "token": secret})


@router.delete("/tokens/{int:token_id}", response={204: None})
def revoke_token(request: HttpRequest, token_id: int) -> Status[None]:
    actions.revoke(_in_use(request).user, token_id)
    return Status(204, None)
