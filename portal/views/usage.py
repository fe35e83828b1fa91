"""The tab “Now” of the usage pages."""

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from clusters.models import Account
from jobs import staff
from jobs.occupancy import exports, history, now


@staff.required
def pools(request: HttpRequest) -> HttpResponse:
    speakers = {account.cluster_id: account for account in Account.objects.select_related("cluster").reverse()}
    clusters = [(each, speakers.get(each.cluster.pk)) for each in now.report()]
    chosen = request.GET.get("range")
    context = {"clusters": clusters, "ranges": history.RANGES, "chosen": chosen if chosen in history.RANGES else "day"}
    return render(request, "usage/now.html", context)


@staff.required
def now_csv(request: HttpRequest) -> HttpResponse:
    return exports.now_csv(now.report())


@staff.required
def occupancy(request: HttpRequest, as_csv: bool = False) -> HttpResponse:
    if (name := request.GET.get("range", "day")) not in history.RANGES:
        raise Http404(f"The ranges are {', '.join(history.RANGES)}.")
    past = history.over(history.RANGES[name])
    return exports.history_csv(past, name) if as_csv else JsonResponse(exports.history_json(past))
