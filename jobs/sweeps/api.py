import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, QueryDict
from ninja import Query, Router, Status

from jobs.api import fields, idempotency, paging
from jobs.api.refusal import Refusal
from jobs.comparing import choosing
from jobs.groups.api import group_field
from jobs.intake.uploads import TOO_LARGE
from jobs.models import Sweep
from jobs.sweeps import finding, hindrances, making, managing, stopping
from jobs.sweeps.form import NOTHING_TO_VARY, PlanForm, SweepForm
from jobs.sweeps.plans import Plan

Json = dict[str, Any]
router = Router()


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


def _shapes(request: HttpRequest, sweeps: Sequence[Sweep]) -> list[Json]:
    jobs, ids = finding.counted(request.user, sweeps), defaultdict(list)
    for sweep_id, job_id in jobs.order_by("pk").values_list("sweep", "pk"):
        ids[sweep_id].append(job_id)
    choosing.watch(jobs)
    return [
        {
            **{name: getattr(standing.sweep, name) for name in ("id", "name", "at_once", "created")},
            "owner": standing.sweep.owner.get_username(),
            "group": standing.group,
            "count": standing.count,
            "states": standing.states,
            "finished": standing.is_finished,
            "jobs": ids[standing.sweep.pk],
        }
        for standing in finding.standings(request.user, sweeps)
    ]


def _reason(request: HttpRequest) -> str:
    return fields.read(request, ["reason"]).get("reason", "")


def _changed(request: HttpRequest, sweep: Sweep, count: int) -> Status[Json]:
    return Status(202, {**_shapes(request, [sweep])[0], "changed": count})


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise Refusal.of_fields(error.message_dict) from None


def _fields(request: HttpRequest) -> QueryDict:
    return fields.read(request, SweepForm.base_fields, files=("script", "files", "list_file"))


def _plan(form: PlanForm | SweepForm) -> Plan:
    if not form.is_valid():
        raise Refusal.of_form(form, 413 if any(form.has_error(field, TOO_LARGE) for field in form.errors) else 422)
    if form.plan is None:
        raise Refusal.of_fields({"grid": [NOTHING_TO_VARY]})
    return form.plan


@router.get("/sweeps")
def list_sweeps(request: HttpRequest, response: HttpResponse, asked: Query[paging.NewestPage]) -> Json:
    page, count = paging.newest_first(request, response, finding.visible_to(request.user), asked)
    return {"items": _shapes(request, page), "count": count}


@router.post("/sweeps", response={201: dict})
def create_sweep(request: HttpRequest, response: HttpResponse) -> Status[Json]:
    def make(claim: Callable[[Sweep], None]) -> Sweep:
        form = SweepForm(_user(request), _fields(request), request.FILES)
        plan = _plan(form)
        if form.draft.trial:
            raise Refusal.of_fields({"trial": ["A sweep cannot be a trial run. Try one of its jobs with POST /jobs."]})
        return making.submit(form.draft, plan, claim)

    sweep = idempotency.once(request, response, Sweep, make)
    warnings = sweep.jobs.values_list("warnings", flat=True).last()
    return Status(201, {**_shapes(request, [sweep])[0], "warnings": warnings or []})


@router.post("/sweeps/preview")
def preview_sweep(request: HttpRequest) -> Json:
    plan = _plan(PlanForm(_user(request), _fields(request), request.FILES))
    return {"count": plan.count, "at_once": plan.at_once, "arguments": plan.arguments(), "warnings": plan.notes}


@router.get("/sweeps/{int:sweep_id}")
def show_sweep(request: HttpRequest, sweep_id: int) -> Json:
    sweep = finding.get(request.user, sweep_id)
    found = [dataclasses.asdict(each) for each in hindrances.of(request.user, sweep)]
    return {**_shapes(request, [sweep])[0], "hindrances": found}


@router.delete("/sweeps/{int:sweep_id}", response={204: None})
def delete_sweep(request: HttpRequest, sweep_id: int) -> Status[None]:
    managing.delete(finding.owned(request.user, sweep_id))
    return Status(204, None)


@router.post("/sweeps/{int:sweep_id}/cancel", response={202: dict})
def cancel_sweep(request: HttpRequest, sweep_id: int) -> Status[Json]:
    sweep = finding.stoppable(request.user, sweep_id)
    return _changed(request, sweep, stopping.cancel(sweep, _user(request), _reason(request)))


@router.post("/sweeps/{int:sweep_id}/pause", response={202: dict})
def pause_sweep(request: HttpRequest, sweep_id: int) -> Status[Json]:
    sweep = finding.stoppable(request.user, sweep_id)
    return _changed(request, sweep, stopping.pause(sweep, _user(request), _reason(request)))


@router.post("/sweeps/{int:sweep_id}/resume", response={202: dict})
def resume_sweep(request: HttpRequest, sweep_id: int) -> Status[Json]:
    sweep = finding.owned(request.user, sweep_id)
    given = fields.read(request, ["failed", *managing.AMOUNTS])
    failed = fields.switch(given, "failed")
    amounts = {name: given.get(name, "") for name in managing.AMOUNTS}
    with _refusing():
        return _changed(request, sweep, managing.resume(sweep, failed, amounts))


@router.post("/sweeps/{int:sweep_id}/cap")
def cap_sweep(request: HttpRequest, sweep_id: int) -> Json:
    sweep = finding.owned(request.user, sweep_id)
    with _refusing():
        managing.set_cap(sweep, fields.read(request, ["at_once"]).get("at_once", ""))
    return _shapes(request, [sweep])[0]


@router.post("/sweeps/{int:sweep_id}/share")
def share_sweep(request: HttpRequest, sweep_id: int) -> Json:
    """Let the members of `group` read all of the sweep's jobs. An empty or null `group` ends the sharing."""
    sweep = finding.owned(request.user, sweep_id)
    name = group_field(request)
    with _refusing():
        count = managing.share(sweep, name)
    return {**_shapes(request, [sweep])[0], "changed": count}
