from typing import Any, cast

from django.contrib.auth.base_user import AbstractBaseUser
from django.http import Http404, HttpRequest
from ninja import Router, Status

from clusters.models import OwnEnvironment
from jobs import hints
from jobs.api import fields, paging
from jobs.api.refusal import Refusal
from jobs.environments import actions, choosing
from jobs.environments.form import EnvironmentForm

Json = dict[str, Any]
router = Router()
_AS_THEY_ARE = ("id", "name", "kind", "source", "modules", "pack", "destination", "state", "notes", "created")


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


def _find(request: HttpRequest, environment_id: int) -> OwnEnvironment:
    if environment := choosing.own(_user(request).pk).filter(pk=environment_id).first():
        return environment
    raise Http404(f"You have no environment {environment_id}.")


def _shape(environment: OwnEnvironment) -> Json:
    return {
        **{name: getattr(environment, name) for name in _AS_THEY_ARE},
        "cluster": environment.account.cluster.name,
        "problem": environment.problem or None,
        "python": environment.found.python or None,
        "disk_mb": environment.found.disk_mb or None,
    }


@router.get("/environments")
@paging.paged
def list_environments(request: HttpRequest) -> list[Json]:
    rows = choosing.own(_user(request).pk).select_related("account__cluster").defer("log", "packages")
    return [_shape(environment) for environment in rows]


@router.post("/environments", response={201: dict})
def add_environment(request: HttpRequest) -> Status[Json]:
    data = fields.read(request, EnvironmentForm.base_fields, files=["file"])
    form = EnvironmentForm(_user(request), data, request.FILES.get("file"))
    if not form.is_valid():
        raise Refusal.of_form(form)
    return Status(201, _shape(actions.add(form.environment)))


@router.get("/environments/{int:environment_id}")
def show_environment(request: HttpRequest, environment_id: int) -> Json:
    environment = _find(request, environment_id)
    if environment.state == OwnEnvironment.State.PREPARING:
        hints.watch_account(environment.account_id)
    return {**_shape(environment), "log": environment.log}


@router.delete("/environments/{int:environment_id}", response={204: None})
def delete_environment(request: HttpRequest, environment_id: int) -> Status[None]:
    actions.delete(_find(request, environment_id))
    return Status(204, None)
