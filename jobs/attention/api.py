from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router, Status

from clusters import audit
from jobs import staff
from jobs.api import fields, paging
from jobs.attention import concerns, interventions
from jobs.attention.concerns import Concern
from jobs.states import CANCEL, PAUSE

Json = dict[str, Any]
router = Router()


@router.get("/usage/attention")
@paging.paged
def needs_attention(request: HttpRequest) -> Json:
    staff.check(request.user)
    now = timezone.now()
    items = [_shape(concern, now) for concern in concerns.find(now)]
    return {"items": items, "count": len(items)}


@router.post("/usage/attention/pause", response={202: dict})
def pause_as_staff(request: HttpRequest) -> Status[Json]:
    return _intervene(request, PAUSE)


@router.post("/usage/attention/cancel", response={202: dict})
def cancel_as_staff(request: HttpRequest) -> Status[Json]:
    return _intervene(request, CANCEL)


@router.get("/usage/audit")
def list_audit(request: HttpRequest, response: HttpResponse, asked: Query[paging.NewestPage], q: str = "") -> Json:
    staff.check(request.user)
    page, count = paging.newest_first(request, response, audit.matching(q), asked)
    return {"items": [{name: getattr(row, name) for name in ("id", *audit.FIELDS)} for row in page], "count": count}


def _intervene(request: HttpRequest, action: str) -> Status[Json]:
    staff.check(request.user)
    given = fields.read(request, ["job", "reason"])
    job = interventions.intervene(request.user, action, given.get("job", ""), given.get("reason", ""))
    return Status(202, {"id": job.pk, "state": job.state, "intervention": job.intervention})


def _shape(concern: Concern, now: datetime) -> Json:
    job, since = concern.job, concern.since
    owner = job.owner if job else concern.account and concern.account.owner
    return {
        **{name: getattr(concern, name) for name in ("kind", "title", "evidence", "since", "cluster")},
        "age_seconds": since and max(0, round((now - since).total_seconds())),
        "node": concern.node or None,
        "owner": str(owner) if owner else None,
        "job": job and job.pk,
        "name": job and job.name,
    }
