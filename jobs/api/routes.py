from typing import Any, cast

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from ninja import Query, Router, Status

from jobs import actions, checkpoints, downloads, hints, listings, queries, series
from jobs.api import fields, idempotency, paging, shapes
from jobs.api.refusal import Refusal
from jobs.doctoring import showing
from jobs.groups.privacy import Veil
from jobs.intake import importing, prefill, remedying
from jobs.intake.draft import Draft
from jobs.intake.form import JobForm
from jobs.intake.uploads import TOO_LARGE
from jobs.models import Artifact, Job
from jobs.states import State

Json = dict[str, Any]
router = Router()


def _job(request: HttpRequest, job_id: int) -> Job:
    job = queries.get(request.user, job_id)
    hints.watch(job)
    return job


def _own(request: HttpRequest, job_id: int) -> Job:
    job = queries.owned(request.user, job_id)
    hints.watch(job)
    return job


def _job_fields(request: HttpRequest) -> QueryDict:
    return fields.read(request, JobForm.base_fields, files=("script", "files"))


def _draft(request: HttpRequest, data: QueryDict, script_needed: bool = True) -> Draft:
    form = JobForm(cast(AbstractBaseUser, request.user), data, request.FILES, script_needed=script_needed)
    if not form.is_valid():
        raise Refusal.of_form(form, 413 if form.too_large else 422)
    return form.draft


@router.get("/jobs")
def list_jobs(
    request: HttpRequest,
    response: HttpResponse,
    asked: Query[paging.NewestPage],
    state: str = "",
    cluster: str = "",
    q: str = "",
    owner: str = "",
    group: str = "",
    sweep: int | None = Query(None, ge=1, lt=2**63),  # type: ignore[type-arg]
) -> Json:
    if state not in ("", queries.ACTIVE, *State.values):
        raise Refusal.of_fields({"state": [f"Choose {queries.ACTIVE} or one of {', '.join(State.values)}."]})
    found = queries.Found(request.user, state, cluster, q, owner, group, sweep)
    page, count = paging.newest_jobs(request, response, found, asked)
    hints.watch(*page)
    return {"items": shapes.jobs(page), "count": count}


@router.post("/jobs", response={201: dict})
def create(request: HttpRequest, response: HttpResponse) -> Status[Json]:
    job = idempotency.once(request, response, Job, lambda claim: _draft(request, _job_fields(request)).submit(claim))
    return Status(201, shapes.job(job))


@router.post("/jobs/preview")
def preview(request: HttpRequest) -> Json:
    draft = _draft(request, _job_fields(request), script_needed=False)
    forecast = draft.forecast()
    return {
        "submit_file": draft.preview(),
        "warnings": draft.warnings,
        "forecast": forecast and forecast.event_fields(),
    }


@router.post("/jobs/import")
def import_file(request: HttpRequest) -> Json:
    cluster = fields.read(request, ["file", "cluster"], files=["file"]).get("cluster", "")
    if len(request.FILES.getlist("file")) > 1:
        raise Refusal.of_fields({"file": ["Send one file at a time."]})
    try:
        imported = importing.read(cast(AbstractBaseUser, request.user), request.FILES.get("file"), cluster.strip())
    except ValidationError as error:
        too_large = any(fault.code == TOO_LARGE for fault in error.error_dict.get("file", ()))
        raise Refusal.of_fields(error.message_dict, 413 if too_large else 422) from None
    return shapes.imported(imported)


@router.get("/jobs/{int:job_id}")
def show(request: HttpRequest, job_id: int) -> Json:
    return shapes.job(_job(request, job_id))


@router.delete("/jobs/{int:job_id}", response={204: None})
def delete(request: HttpRequest, job_id: int) -> Status[None]:
    actions.delete(_own(request, job_id).pk)
    return Status(204, None)


@router.api_operation(["HEAD"], "/jobs/{int:job_id}/log", include_in_schema=False)
@router.get("/jobs/{int:job_id}/log")
def log(request: HttpRequest, job_id: int, offset: int = Query(0, ge=0)) -> HttpResponseBase:  # type: ignore[type-arg]
    return downloads.log(request, _job(request, job_id), offset)


@router.get("/jobs/{int:job_id}/metrics")
def metrics(request: HttpRequest, job_id: int) -> Json:
    return series.read(_job(request, job_id))


@router.get("/jobs/{int:job_id}/telemetry")
def telemetry(request: HttpRequest, job_id: int) -> Json:
    return showing.telemetry(_job(request, job_id))


@router.get("/jobs/{int:job_id}/slowdown")
def slowdown(request: HttpRequest, job_id: int) -> HttpResponseBase:
    return downloads.slowdown_report(_job(request, job_id))


@router.get("/jobs/{int:job_id}/events")
@paging.paged
def events(request: HttpRequest, job_id: int) -> paging.Rows:
    job = _job(request, job_id)
    veil = Veil(job)
    return paging.Rows(job.events.all(), lambda event: {**shapes.event(event), "text": veil.text(event.text)})


@router.get("/jobs/{int:job_id}/starts")
@paging.paged
def starts(request: HttpRequest, job_id: int) -> list[Json]:
    return [shapes.start(start) for start in _job(request, job_id).starts.select_related("cluster")]


@router.get("/jobs/{int:job_id}/submissions")
@paging.paged
def submissions(request: HttpRequest, job_id: int) -> list[Json]:
    return [shapes.submission(row) for row in _job(request, job_id).submissions.select_related("account__cluster")]


@router.get("/jobs/{int:job_id}/checkpoints")
@paging.paged
def list_checkpoints(request: HttpRequest, job_id: int) -> list[Json]:
    return [shapes.checkpoint(row) for row in checkpoints.of(_job(request, job_id))]


@router.post("/jobs/{int:job_id}/artifacts/{name}/pin", response={204: None})
def pin(request: HttpRequest, job_id: int, name: str) -> Status[None]:
    actions.pin(_own(request, job_id).pk, name)
    return Status(204, None)


@router.delete("/jobs/{int:job_id}/artifacts/{name}/pin", response={204: None})
def unpin(request: HttpRequest, job_id: int, name: str) -> Status[None]:
    actions.pin(_own(request, job_id).pk, name, pinned=False)
    return Status(204, None)


@router.get("/jobs/{int:job_id}/files")
@paging.paged
def list_files(request: HttpRequest, job_id: int) -> Json:
    job = _job(request, job_id)
    listing, copies = listings.read(job), listings.copies(job)
    items = [shapes.file(file, copies.get(file.path)) for file in listing.files]
    return {"items": items, "more": listing.more, "seen": listing.seen}


@router.post("/jobs/{int:job_id}/files", response={202: dict})
def fetch_file(request: HttpRequest, job_id: int) -> Status[Json]:
    job = _own(request, job_id)
    if not (path := fields.read(request, ["path"]).get("path")):
        raise Refusal.of_fields({"path": ["Name a file, as the list of files does."]})
    return Status(202, shapes.file_copy(listings.request(job.pk, path)))


@router.delete("/jobs/{int:job_id}/files", response={204: None})
def remove_folders(request: HttpRequest, job_id: int) -> Status[None]:
    actions.remove_folders(_own(request, job_id).pk)
    return Status(204, None)


@router.get("/jobs/{int:job_id}/artifacts")
@paging.paged
def artifacts(request: HttpRequest, job_id: int) -> list[Json]:
    return [shapes.artifact(row) for row in _job(request, job_id).artifacts.filter(stage=Artifact.Stage.READY)]


@router.api_operation(["HEAD"], "/jobs/{int:job_id}/artifacts/{name}", include_in_schema=False)
@router.get("/jobs/{int:job_id}/artifacts/{name}")
def artifact(request: HttpRequest, job_id: int, name: str) -> HttpResponseBase:
    return downloads.artifact(request, _job(request, job_id), name)


@router.post("/jobs/{int:job_id}/cancel", response={202: dict})
def cancel(request: HttpRequest, job_id: int) -> Status[Json]:
    actions.cancel(_own(request, job_id).pk)
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/abandon", response={202: dict})
def abandon(request: HttpRequest, job_id: int) -> Status[Json]:
    actions.abandon(_own(request, job_id).pk)
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/pause", response={202: dict})
def pause(request: HttpRequest, job_id: int) -> Status[Json]:
    actions.pause(_own(request, job_id).pk)
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/resume", response={202: dict})
def resume(request: HttpRequest, job_id: int) -> Status[Json]:
    job = _own(request, job_id)
    actions.check_resumable(job)
    changes = _job_fields(request)
    if "start_from" in changes:
        raise Refusal.of_fields({"start_from": ["A job resumes from its own checkpoint. This is for a new job."]})
    draft = _draft(request, prefill.like(job, changes))
    if draft.trial:
        raise Refusal.of_fields({"trial": ["A job cannot be resumed as a trial run. Send this to rerun."]})
    draft.resume(job.pk)
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/remedy", response={202: dict})
def remedy(request: HttpRequest, job_id: int) -> Status[Json]:
    job = _own(request, job_id)
    if not (label := fields.read(request, ["label"]).get("label")):
        raise Refusal.of_fields({"label": ["Name a remedy, as the job's findings do."]})
    chosen = remedying.find(job, label)
    remedying.apply(job, chosen, _draft(request, remedying.fields(job, chosen)))
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/interrupt", response={202: dict})
def interrupt(request: HttpRequest, job_id: int) -> Status[Json]:
    job = _own(request, job_id)
    actions.interrupt(job.pk, fields.switch(fields.read(request, ["hard"]), "hard"))
    return Status(202, show(request, job_id))


@router.post("/jobs/{int:job_id}/rerun", response={201: dict})
def rerun(request: HttpRequest, response: HttpResponse, job_id: int) -> Status[Json]:
    job = _own(request, job_id)
    data = prefill.like(job, changes=_job_fields(request))
    made = idempotency.once(request, response, Job, lambda claim: _draft(request, data).submit(claim))
    if job.is_trial and not made.is_trial and job.trial.get("real_job") != made.pk:
        actions.note_real_job(job.pk, made)
    return Status(201, shapes.job(made))
