import zlib

from django.contrib.auth.decorators import login_required
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs import hints, protection, queries
from jobs.groups.privacy import Veil
from jobs.models import Job
from jobs.states import State
from jobs.sweeps import finding


@login_required
def jobs(request: HttpRequest) -> HttpResponse:
    chosen = {name: request.GET.get(name, "") for name in ("state", "cluster", "q", "owner", "group")}
    sweep = finding.asked_for(request.user, request.GET.get("sweep", ""))
    found = queries.Found(request.user, **chosen, sweep=sweep.pk if sweep else None)
    page: Page[Job] = Paginator(found, 50).get_page(request.GET.get("page"))  # type: ignore[arg-type]
    hints.watch(*page)
    rows = [(Veil(job, every_account=False).job(), None if job.is_finished else protection.of(job)) for job in page]
    versions = [(job.pk, job.revision, verdict and verdict.source) for job, verdict in rows]
    stamp = str(zlib.crc32(repr([page.paginator.count, *versions]).encode()))
    context = {"page": page, "rows": rows, "chosen": chosen, "filtered": any(chosen.values()), "stamp": stamp}
    if sweep:
        context |= {"sweep": sweep, "filtered": True}
    if "HX-Request" in request.headers:
        unchanged = request.GET.get("stamp") == stamp
        return HttpResponse(status=204) if unchanged else render(request, "jobs/table.html", context)
    states = [(queries.ACTIVE, "Unfinished"), *State.choices]
    clusters = queries.clusters_of(request.user)
    return render(request, "jobs/list.html", {**context, "states": states, "clusters": clusters})
