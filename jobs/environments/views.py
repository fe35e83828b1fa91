import zlib
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from clusters.models import OwnEnvironment
from gpuportal.schedulers.environments import recipes
from gpuportal.schedulers.environments.description import Kind
from jobs import hints
from jobs.environments import actions, choosing, form
from jobs.states import IllegalMove


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


def _find(request: HttpRequest, environment_id: int) -> OwnEnvironment:
    return get_object_or_404(choosing.own(_user(request).pk).select_related("account__cluster"), pk=environment_id)


@login_required
@never_cache
def listing(request: HttpRequest) -> HttpResponse:
    rows = choosing.own(_user(request).pk).select_related("account__cluster").defer("log", "packages")
    return render(request, "environments/list.html", {"environments": rows})


@login_required
def new(request: HttpRequest, environment_id: int | None = None) -> HttpResponse:
    """With an id, the form starts out like that environment."""
    if request.method != "POST":
        data = QueryDict(mutable=True)
        data.update({"cluster": request.GET.get("cluster", "").replace("\0", ""), "kind": Kind.BUILD})
        data.update(form.like(_find(request, environment_id)) if environment_id else {})
        blank = form.EnvironmentForm(_user(request), data)
        blank.errors.clear()
        return render(request, "environments/new.html", {"form": blank, "python": recipes.PYTHON})
    entered = form.EnvironmentForm(_user(request), request.POST, request.FILES.get("file"))
    try:
        if entered.is_valid():
            return redirect(actions.add(entered.environment))
    except IllegalMove as error:
        entered.add_error("name", str(error))
    return render(request, "environments/new.html", {"form": entered, "python": recipes.PYTHON}, status=422)


@login_required
@never_cache
def detail(request: HttpRequest, environment_id: int) -> HttpResponse:
    return render(request, "environments/detail.html", _context(_find(request, environment_id)))


@login_required
@never_cache
def live(request: HttpRequest, environment_id: int) -> HttpResponse:
    environment = choosing.own(_user(request).pk).filter(pk=environment_id).first()
    if environment is None or environment.state != OwnEnvironment.State.PREPARING:
        return HttpResponseClientRefresh()
    context = _context(environment)
    if request.GET.get("stamp") == context["stamp"]:
        return HttpResponse(status=204)
    return render(request, "environments/live.html", context)


@login_required
@require_POST
def delete(request: HttpRequest, environment_id: int) -> HttpResponse:
    environment = _find(request, environment_id)
    try:
        actions.delete(environment)
    except IllegalMove as error:
        messages.error(request, str(error))
        return redirect(environment)
    messages.success(request, f"{environment.name} is deleted.")
    return redirect("environments:list")


def _context(environment: OwnEnvironment) -> dict[str, Any]:
    if environment.state == OwnEnvironment.State.PREPARING:
        hints.watch_account(environment.account_id)
    stamp = zlib.crc32(f"{environment.log}{environment.account.problem}".encode())
    return {"environment": environment, "account": environment.account, "stamp": f"{stamp:x}"}
