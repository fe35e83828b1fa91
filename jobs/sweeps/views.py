"""The list of sweeps, a sweep's page and its buttons, and the job form's preview."""

import shlex
import zlib
from collections.abc import Callable
from typing import cast

from django.contrib import messages
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from jobs.api.refusal import Refusal
from jobs.attention.interventions import LONGEST_REASON
from jobs.comparing import choosing, showing
from jobs.models import Sweep
from jobs.states import IllegalMove
from jobs.sweeps import finding, hindrances, managing, stopping
from jobs.sweeps.form import PlanForm
from jobs.sweeps.managing import jobs_in_words

PREVIEWED = 5


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


@login_required
@never_cache
def listing(request: HttpRequest) -> HttpResponse:
    of_all = "all" in request.GET
    sweeps = (finding.unfinished_of_all if of_all else finding.visible_to)(request.user)
    page = Paginator(sweeps, 50).get_page(request.GET.get("page"))
    standings = finding.standings(request.user, list(page))
    stamp = str(zlib.crc32(repr([page.paginator.count, standings]).encode()))
    context = {"page": page, "standings": standings, "stamp": stamp, "of_all": of_all}
    if "HX-Request" not in request.headers:
        return render(request, "sweeps/list.html", context)
    return (
        HttpResponse(status=204) if request.GET.get("stamp") == stamp else render(request, "sweeps/table.html", context)
    )


@login_required
@never_cache
def detail(request: HttpRequest, sweep_id: int) -> HttpResponse:
    sweep = finding.get(request.user, sweep_id)
    counted = finding.counted(request.user, [sweep])
    choosing.watch(counted)
    stamp, is_poll = f"{showing.stamp(counted)}.{sweep.at_once}", "HX-Request" in request.headers
    if is_poll and request.GET.get("stamp") == stamp:
        return HttpResponse(status=204)
    (standing,) = finding.standings(request.user, [sweep])
    context = {
        **showing.context(request, choosing.of_sweep(request.user, sweep), sweep),
        "standing": standing,
        "hindrances": hindrances.of(request.user, sweep),
        "is_own": sweep.owner_id == request.user.pk,
        "longest_reason": LONGEST_REASON,
        "stamp": stamp,
        "is_live": not standing.is_finished,
    }
    return render(request, "sweeps/update.html" if is_poll else "sweeps/detail.html", context)


@login_required
@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    form = PlanForm(_user(request), request.POST, request.FILES)
    first = form.plan.arguments()[:PREVIEWED] if form.is_valid() and form.plan else []
    commands = [f"{request.POST.get('program', '')[:200]} {shlex.join(words)}".strip() for words in first]
    more = form.plan.count - len(first) if form.plan else 0
    return render(request, "sweeps/preview.html", {"form": form, "commands": commands, "more": more})


@login_required
@require_POST
def act(request: HttpRequest, sweep_id: int, action: Callable[[HttpRequest, Sweep], str]) -> HttpResponse:
    sweep = (finding.stoppable if action in (pause, cancel) else finding.owned)(request.user, sweep_id)
    try:
        messages.success(request, action(request, sweep))
    except IllegalMove as error:
        messages.error(request, str(error))
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    except Refusal as refusal:
        messages.error(request, f"Nothing was done. {refusal.words}")
    return redirect(sweep if Sweep.objects.filter(pk=sweep_id).exists() else "sweeps:list")


def cancel(request: HttpRequest, sweep: Sweep) -> str:
    count = stopping.cancel(sweep, _user(request), request.POST.get("reason", ""))
    return f"Cancelling {jobs_in_words(count)}."


def pause(request: HttpRequest, sweep: Sweep) -> str:
    count = stopping.pause(sweep, _user(request), request.POST.get("reason", ""))
    return f"Pausing {jobs_in_words(count)}."


def resume(request: HttpRequest, sweep: Sweep) -> str:
    count = managing.resume(sweep, request.POST.get("failed") == "true", request.POST.dict())
    return f"Resuming {jobs_in_words(count)}, at most {sweep.at_once:,} at once."


def cap(request: HttpRequest, sweep: Sweep) -> str:
    managing.set_cap(sweep, request.POST.get("at_once", ""))
    return f"The cap is now {jobs_in_words(sweep.at_once)} at once. Those that are on the cluster stay there."


def share(request: HttpRequest, sweep: Sweep) -> str:
    managing.share(sweep, name := request.POST.get("group", "").strip())
    return f"The members of {name} can read this sweep's jobs." if name else "Only you see this sweep's jobs."


def delete(request: HttpRequest, sweep: Sweep) -> str:
    managing.delete(sweep)
    return f"Sweep {sweep.pk} is deleted."
