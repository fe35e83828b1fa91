from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Router

from jobs import queries
from jobs.api import fields, paging, shapes
from jobs.api.refusal import Refusal
from jobs.groups import reading, sharing

Json = dict[str, Any]
router = Router()


def group_field(request: HttpRequest) -> str:
    if (name := fields.read(request, ["group"]).get("group")) is None:
        raise Refusal.of_fields({"group": ["Name one of your groups, or send it empty to stop sharing."]})
    return name


@router.get("/groups")
@paging.paged
def list_groups(request: HttpRequest) -> Json:
    items = [overview.shape() for overview in reading.every(request.user)]
    return {"items": items, "count": len(items)}


@router.get("/groups/{name}")
def show_group(request: HttpRequest, name: str) -> Json:
    return reading.one(request.user, name).shape()


@router.get("/limits")
def show_limits(request: HttpRequest) -> Json:
    groups = [{"name": each.group.name, **each.standing.shape()} for each in reading.binding(request.user)]
    return {**reading.own_standing(request.user).shape(), "groups": groups}


@router.post("/jobs/{int:job_id}/share")
def share_job(request: HttpRequest, job_id: int) -> Json:
    job = queries.owned(request.user, job_id)
    try:
        sharing.share(job.pk, sharing.choose(job.owner_id, group_field(request)))
    except ValidationError as error:
        raise Refusal.of_fields({"group": error.messages}) from None
    return shapes.job(queries.get(request.user, job_id))
