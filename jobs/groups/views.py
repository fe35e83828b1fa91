from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from jobs import queries
from jobs.groups import reading, sharing
from jobs.models import Sweep
from jobs.sweeps import finding

SHOWN_JOBS, SHOWN_SWEEPS = 20, 5


@login_required
def groups(request: HttpRequest) -> HttpResponse:
    context = {"own": reading.own_standing(request.user), "overviews": reading.every(request.user)}
    return render(request, "groups/list.html", context)


@login_required
def group(request: HttpRequest, name: str) -> HttpResponse:
    overview = reading.one(request.user, name)
    shared = queries.visible_to(request.user).filter(group=overview.group)
    sweeps = Sweep.objects.filter(pk__in=shared.values("sweep")).select_related("owner")[:SHOWN_SWEEPS]
    context = {
        "overview": overview,
        "group": overview.group,
        "jobs": shared.filter(sweep=None)[:SHOWN_JOBS],
        "standings": finding.standings(request.user, list(sweeps)),
    }
    return render(request, "groups/detail.html", context)


@login_required
@require_POST
def share(request: HttpRequest, job_id: int) -> HttpResponse:
    job = queries.owned(request.user, job_id)
    try:
        chosen = sharing.choose(job.owner_id, request.POST.get("group", ""))
    except ValidationError as error:
        messages.error(request, error.messages[0])
    else:
        sharing.share(job.pk, chosen)
        messages.success(request, f"The members of {chosen} can read this job." if chosen else "Only you see this job.")
    return redirect(job)
