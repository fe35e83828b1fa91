from collections.abc import Callable

from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from jobs.comparing import choosing, exports, showing, table
from jobs.comparing.table import Comparison
from jobs.models import Job
from jobs.states import FINISHED


@login_required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    typed, is_poll = ", ".join(request.GET.getlist("jobs")), "HX-Request" in request.headers
    if not (typed or request.GET.get("sweep")):
        return render(request, "comparing/page.html")
    try:
        jobs = choosing.jobs(request.user, request.GET)
    except ValidationError as error:
        return render(request, "comparing/page.html", {"typed": typed, "problem": error.messages[0]}, status=422)
    except Http404 as error:
        return render(request, "comparing/page.html", {"typed": typed, "problem": str(error)}, status=404)
    choosing.watch(jobs)
    stamp = showing.stamp(jobs)
    if is_poll and request.GET.get("stamp") == stamp:
        return HttpResponse(status=204)
    context = {**showing.context(request, jobs), "typed": typed, "stamp": stamp}
    context["is_live"] = jobs.exclude(state__in=FINISHED).exists()
    return render(request, "comparing/update.html" if is_poll else "comparing/page.html", context)


@login_required
@never_cache
def export(
    request: HttpRequest, write: Callable[[HttpRequest, QuerySet[Job], Comparison], HttpResponseBase]
) -> HttpResponseBase:
    try:
        jobs = choosing.jobs(request.user, request.GET)
    except ValidationError as error:
        raise Http404(error.messages[0]) from None
    return write(request, jobs, table.compare(jobs, choosing.Criteria.of(request.GET)))


def chart(request: HttpRequest, jobs: QuerySet[Job], comparison: Comparison) -> HttpResponse:
    return JsonResponse(exports.chart(comparison))


def spreadsheet(request: HttpRequest, jobs: QuerySet[Job], comparison: Comparison) -> HttpResponse:
    return exports.spreadsheet(comparison)
