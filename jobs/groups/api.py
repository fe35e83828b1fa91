from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from ninja import Router

from jobs import queries
from jobs.api import fields, shapes
from jobs.api.refusal import Refusal
from jobs.groups import reading, sharing

Json = dict[str, Any]
router = Router()


def group_field(request: HttpRequest) -> str:
    if (name := fields.read(request, ["group"]).get("group")) is None:
        raise Refusal.of_fields({"group": ["Name one of your groups, or send it empty to stop sharing."]})
    return name


@router.get("/groups")
def list_groups(request: HttpRequest) -> Json:
    """Your groups, with their members, limits and use. Staff get every group."""
    items = [overview.shape() for overview in reading.every(request.user)]
    return {"items": items, "count": len(items)}


@router.get("/groups/{name}")
def show_group(request: HttpRequest, name: str) -> Json:
    """One group, with its members, limits and use."""
    return reading.one(request.user, name).shape()


@router.get("/limits")
def show_limits(request: HttpRequest) -> Json:
    """Your own limits and use, and those of the groups in which you count."""
    groups = [{"name": each.group.name, **each.standing.shape()} for each in reading.binding(request.user)]
    return {**reading.own_standing(request.user).shape(), "groups": groups}


@router.post("/jobs/{int:job_id}/share")
def share_job(request: HttpRequest, job_id: int) -> Json:
    """Let the members of `group` read the job. An empty or null `group` ends the sharing."""
    job = queries.owned(request.user, job_id)
    try:
        sharing.share(job.pk, sharing.choose(job.owner_id, group_field(request)))
    except ValidationError as error:
        raise Refusal.of_fields({"group": error.messages}) from None
    return shapes.job(queries.get(request.user, job_id))
