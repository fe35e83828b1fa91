import itertools

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from clusters import audit
from jobs import spreadsheets, staff
from jobs.api.refusal import Refusal
from jobs.attention import concerns, interventions
from jobs.models import Job
from jobs.states import PAUSE, IllegalMove

SHOWN_OF_A_KIND = 50


@staff.required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    return _render(request)


@staff.required
@require_POST
def act(request: HttpRequest, action: str) -> HttpResponse:
    typed = {name: request.POST.get(name, "") for name in ("job", "reason")}
    try:
        job = interventions.intervene(request.user, action, typed["job"], typed["reason"])
    except Refusal as refusal:
        return _render(request, refusal.status, typed=typed, problem=refusal.words)
    except (IllegalMove, Job.DoesNotExist) as error:
        problem = str(error) if isinstance(error, IllegalMove) else "This job has just been deleted."
        return _render(request, 409, typed=typed, problem=problem)
    done = "paused" if action == PAUSE else "cancelled"
    messages.success(request, f"Job {job.pk} is being {done}. {job.owner} sees your reason on its page.")
    return redirect("attention:list")


@staff.required
def audit_page(request: HttpRequest) -> HttpResponse:
    words = request.GET.get("q", "")
    entries = Paginator(audit.matching(words), 50).get_page(request.GET.get("page"))
    return render(request, "usage/audit.html", {"page": entries, "words": words})


@staff.required
def audit_download(request: HttpRequest) -> HttpResponse:
    entries = audit.matching(request.GET.get("q", "")).values_list(*audit.FIELDS)
    return spreadsheets.response(
        "audit.csv", audit.FIELDS, ([f"{time:%Y-%m-%d %H:%M:%S}", *rest] for time, *rest in entries)
    )


def _render(request: HttpRequest, status: int = 200, **context: object) -> HttpResponse:
    now, most = timezone.now(), None if "all" in request.GET else SHOWN_OF_A_KIND
    kinds = []
    for kind, group in itertools.groupby(concerns.find(now), lambda concern: concern.kind):
        found = [(concern, concern.since and (now - concern.since).total_seconds()) for concern in group]
        kinds.append((concerns.HEADINGS[kind], found[:most], len(found)))
    context |= {"kinds": kinds, "now": now, "longest": interventions.LONGEST_REASON}
    return render(request, "usage/attention.html", context, status=status)
