from typing import Any, cast

from django.contrib.auth.base_user import AbstractBaseUser
from django.http import HttpRequest, HttpResponseBase, QueryDict
from ninja import Query, Router, Status

from jobs import actions, downloads, hints, queries, series
from jobs.api import fields, shapes
from jobs.api.refusal import Refusal
from jobs.intake import prefill
from jobs.intake.draft import Draft
from jobs.intake.form import JobForm
from jobs.models import Artifact, Job
from jobs.states import State

Json = dict[str, Any]
router = Router()


def _job(request: HttpRequest, job_id: int) -> Job:
    job = queries.get(request.user, job_id)
    hints.watch(job)
    return job


def _job_fields(request: HttpRequest) -> QueryDict:
    return fields.read(request, JobForm.base_fields, files=("script", "files"))


def _draft(request: HttpRequest, data: QueryDict, script_needed: bool = True) -> Draft:
    form = JobForm(cast(AbstractBaseUser, request.user), data, request.FILES, script_needed=script_needed)
    if not form.is_valid():
        errors = {field: list(map(str, texts)) for field, texts in form.errors.items()}
        raise Refusal.of_fields(errors, 413 if form.too_large else 422)
    return form.draft


@router.get("/jobs")
def list_jobs(
    request: HttpRequest,
    state: str = "",
    cluster: str = "",
    q: str = "",
    limit: int = Query(100, ge=1, le=1000),  # type: ignore[type-arg]
    offset: int = Query(0, ge=0, lt=2**31),  # type: ignore[type-arg]
) -> Json:
    if state not in ("", queries.ACTIVE, *State.values):
        raise Refusal.of_fields({"state": [f"Choose {queries.ACTIVE} or one of {', '.join(State.values)}."]})
    jobs = queries.matching(queries.visible_to(request.user), state, cluster, q)
    page = list(jobs.prefetch_related("submissions")[offset : offset + limit])
    hints.watch(*page)
    return {"items": [shapes.job(job) for job in page], "count": jobs.count()}


@router.post("/jobs", response={201: dict})
def create(request: HttpRequest) -> Status[Json]:
    return Status(201, shapes.job(_draft(request, _job_fields(request)).submit()))


@router.post("/jobs/preview")
def preview(request: HttpRequest) -> Json:
    draft = _draft(request, _job_fields(request), script_needed=False)
    return {"submit_file": draft.preview(), "warnings": draft.warnings}


@router.get("/jobs/{int:job_id}")
def show(request: HttpRequest, job_id: int) -> Json:
    return shapes.job(_job(request, job_id))


@router.delete("/jobs/{int:job_id}", response={204: None})
def delete(request: HttpRequest, job_id: int) -> Status[None]:
    actions.delete(_job(request, job_id).pk)
    return Status(204, None)


@router.get("/jobs/{int:job_id}/log")
def log(request: HttpRequest, job_id: int, offset: int = Query(0, ge=0)) -> HttpResponseBase:  # type: ignore[type-arg]
    return downloads.log(_job(request, job_id), offset)


@router.get("/jobs/{int:job_id}/metrics")
def metrics(request: HttpRequest, job_id: int) -> Json:
    return series.read(_job(request, job_id))


@router.get("/jobs/{int:job_id}/events")
def events(request: HttpRequest, job_id: int) -> list[Json]:
    return [shapes.event(event) for event in _job(request, job_id).events.all()]


@router.get("/jobs/{int:job_id}/starts")
def starts(request: HttpRequest, job_id: int) -> list[Json]:
    return [shapes.start(start) for start in _job(request, job_id).starts.all()]


@router.get("/jobs/{int:job_id}/artifacts")
def artifacts(request: HttpRequest, job_id: int) -> list[Json]:
    return [shapes.artifact(row) for row in _job(request, job_id).artifacts.filter(stage=Artifact.Stage.READY)]


@router.get("/jobs/{int:job_id}/artifacts/{name}")
def artifact(request: HttpRequest, job_id: int, name: str) -> HttpResponseBase:
    return downloads.artifact(_job(request, job_id), name)


@router.post("/jobs/{int:job_id}/cancel", response={202: dict})
def cancel(request: HttpRequest, job_id: int) -> Status[Json]:
    actions.cancel(_job(request, job_id).pk)
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/interrupt", response={202: dict})
def interrupt(request: HttpRequest, job_id: int) -> Status[Json]:
    job = _job(request, job_id)
    hard = (fields.read(request, ["hard"]).get("hard") or "false").lower()
    if hard not in ("true", "false", "1", "0"):
        raise Refusal.of_fields({"hard": ["Send true or false."]})
    actions.interrupt(job.pk, hard in ("true", "1"))
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/rerun", response={201: dict})
def rerun(request: HttpRequest, job_id: int) -> Status[Json]:
    job = _job(request, job_id)
    data = prefill.like(job, changes=_job_fields(request))
    return Status(201, shapes.job(_draft(request, data).submit()))
