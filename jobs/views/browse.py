"""The page of the files that a job's script has written."""

import hashlib

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from jobs import hints, listings, queries
from jobs.groups.privacy import Veil
from jobs.views import detail

SHOWN = 300


@login_required
@never_cache
def page(request: HttpRequest, job_id: int) -> HttpResponse:
    job = (queries.owned if request.method == "POST" else queries.get)(request.user, job_id)
    if request.method == "POST":
        # By its checksum, since a browser changes the line breaks that a name may hold.
        paths = {_key(file.path): file.path for file in listings.stored(job).files}
        detail.attempt(request, job, lambda pk: listings.request(pk, paths.get(request.POST.get("file", ""), "")))
        return redirect(request.get_full_path())
    hints.watch(job)
    listing, copies, words = listings.read(job), listings.copies(job), request.GET.get("q", "").strip()
    matching = [file for file in listing.files if words.lower() in file.path.lower()]
    context = {
        "job": Veil(job).job(),
        "listing": listing,
        "words": words,
        "start": job.starts.last(),
        "rows": [(file, _key(file.path), copies.get(file.path)) for file in matching[:SHOWN]],
        "is_cut": listing.more or len(matching) > SHOWN,
    }
    table = render_to_string("jobs/files/table.html", context)
    context |= {"table": table, "stamp": _key(table)}
    if "HX-Request" not in request.headers:
        return render(request, "jobs/files/page.html", context)
    unchanged = request.GET.get("stamp") == context["stamp"]
    return HttpResponse(status=204) if unchanged else render(request, "jobs/files/live.html", context)


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
