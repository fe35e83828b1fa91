"""A job page's poll. Its answer brings the sections that differ, and what is new of the log and the charts.

Most polls find nothing new, and cost one small query. For the others, a job's pages share a rendering, in which
only the sections that the change can have touched are new.
"""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Mapping
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.html import json_script
from django.views.decorators.cache import never_cache

from jobs import hints, logs, queries, series
from jobs.doctoring import showing
from jobs.models import Job
from jobs.views import changes, sections
from jobs.views.crowding import Crowding
from jobs.views.recent import Recent

SHARED_SECONDS = 3  # nearly every open page has polled by then
KEPT_SECONDS = 60  # so that what no mark covers, such as a cluster's title, shows in the end
WATCH_AGAIN_SECONDS = 1

_shared, _kept, _watched = Recent(SHARED_SECONDS), Recent(KEPT_SECONDS), Recent(WATCH_AGAIN_SECONDS)
_crowding = Crowding()


class _Rendering:
    """A job's newest, for one kind of viewer."""

    def __init__(self, job_id: int) -> None:
        self._job_id = job_id
        self._lock = threading.Lock()
        self._sections: sections.Sections | None = None
        self._marks: dict[str, int] = {}  # of the parts in it

    def as_of(self, seen: queries.Glance, render: Callable[[], sections.Sections]) -> sections.Sections:
        with self._lock:
            if self._sections and self._sections.job.revision >= seen.revision:
                return self._sections
            marks = _shared.get((self._job_id, seen.created, seen.revision), lambda: changes.marks(self._job_id))
            if marks is None:
                return render()
            changed = [part for part, mark in marks.parts.items() if self._marks.get(part) != mark]
            if self._sections and "facts" not in changed:
                made = sections.refresh(self._sections, marks, changed)
            else:
                made = render()
            # A part that changed again while it was read is not what its mark says, should that mark come back.
            after = marks if changes.FORWARD_ONLY.issuperset(changed) else changes.marks(self._job_id)
            self._marks = dict(marks.parts.items() & after.parts.items()) if after else {}
            self._sections = made
            return made


@login_required
@never_cache
def poll(request: HttpRequest, job_id: int) -> HttpResponse:
    with _crowding.poll() as seconds:
        response = _poll(request, job_id)
    if seconds > 1:
        response["Retry-After"] = seconds
    return response


def _poll(request: HttpRequest, job_id: int) -> HttpResponse:
    seen, asked = queries.glance(request.user, job_id), request.GET.dict()
    if not seen.is_finished:
        _watched.get(seen.account_id, lambda: hints.watch_account(seen.account_id))
    around, everything = sections.circumstances(seen.problem, seen.silent_since), "all" in asked
    if asked.get("stamp") == f"{seen.revision}.{around}":
        return HttpResponse(status=204)

    def render() -> sections.Sections:
        return sections.render(queries.get(request.user, job_id), everything)

    if "stamp" not in asked:
        return HttpResponse(_answer(asked, render()))
    viewer = (job_id, seen.created, seen.is_foreign, everything, around, seen.last_contact)
    rendered = _kept.get(viewer, lambda: _Rendering(job_id)).as_of(seen, render)
    return HttpResponse(_shared.get((*viewer, rendered.poll_url, *asked.items()), lambda: _answer(asked, rendered)))


def _answer(asked: Mapping[str, str], rendered: sections.Sections) -> str:
    changed = rendered.unlike(asked.get("seen", "").split("."))
    context = {"job": rendered.job, "sections": rendered, "changed": changed, "news": news(asked, rendered)}
    return render_to_string("jobs/update.html", context)


def news(asked: Mapping[str, str], rendered: sections.Sections) -> list[str]:
    """The page says how much it has of each. What has grown comes as its own route would give it."""
    job, found = rendered.job, []
    if asked.get("logSize", str(job.log_size)) != str(job.log_size):
        with contextlib.suppress(OSError):  # the rest of the page needs no file
            view = logs.view(job, logs.offset(asked.get("offset", "")))
            found.append(json_script(dataclasses.asdict(view), "news-logSize"))
    charts: tuple[tuple[str, int, Callable[[Job], object]], ...] = (
        ("points", rendered.points, series.charts),
        ("readings", rendered.readings, showing.telemetry),
    )
    for measure, amount, read in charts:
        if asked.get(measure, str(amount)) != str(amount):
            with contextlib.suppress(OSError):
                found.append(_chart(job, measure, amount, read))
    return list(found)


def _chart(job: Job, measure: str, amount: int, read: Callable[[Job], object]) -> Any:
    return _shared.get((job.pk, job.created, measure, amount), lambda: json_script(read(job), f"news-{measure}"))
