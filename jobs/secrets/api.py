from typing import Any, cast

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from ninja import Router, Status

from jobs.api import fields, paging
from jobs.api.refusal import Refusal
from jobs.models.secrets import Secret
from jobs.secrets import vault

router = Router()


def _shape(secret: Secret) -> dict[str, Any]:
    return {"name": secret.name, "changed": secret.changed}


@router.get("/secrets")
@paging.paged
def list_secrets(request: HttpRequest) -> list[dict[str, Any]]:
    return [_shape(secret) for secret in vault.of(cast(int, request.user.pk))]


@router.post("/secrets", response={200: dict, 201: dict})
@sensitive_variables()
@sensitive_post_parameters()
def put_secret(request: HttpRequest) -> Status[dict[str, Any]]:
    try:
        data = fields.read(request, ["name", "value"])
    except Refusal:  # its words name the unknown fields, and a value that was sent bare is one
        raise Refusal(422, "Send “name” and “value” as text, and nothing else, in a form or a JSON object.") from None
    try:
        secret, is_new = vault.put(cast(int, request.user.pk), data.get("name", ""), data.get("value", ""))
    except ValidationError as error:
        raise Refusal.of_fields(error.message_dict) from None
    return Status(201 if is_new else 200, _shape(secret))


@router.delete("/secrets/{name}", response={204: None})
def delete_secret(request: HttpRequest, name: str) -> Status[None]:
    vault.delete(cast(int, request.user.pk), name)
    return Status(204, None)
