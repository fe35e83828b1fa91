import itertools

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs import usage


@login_required
def pools(request: HttpRequest) -> HttpResponse:
    if not request.user.is_staff:
        raise PermissionDenied("Only staff see pool usage.")
    groups = itertools.groupby(usage.report(), lambda row: row.pool.cluster)
    clusters = [(cluster, cluster.accounts.first(), list(rows)) for cluster, rows in groups]
    return render(request, "usage.html", {"clusters": clusters})
