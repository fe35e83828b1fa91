"""A job page's poll. Its answer brings the sections that differ, and what is new of the log and the charts.

Most polls find nothing new, and cost one small query. For the others, all pages of a job share one rendering, in
which only the sections that the change can have touched are new.
"""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar, cast

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.html import json_script
from django.views.decorators.cache import never_cache

from jobs import hints, logs, queries, series
from jobs.doctoring import showing
from jobs.models import Job
from jobs.views import changes, sections

SHARED_SECONDS = 3  # every open page has polled by then
KEPT_SECONDS = 60  # for sections whose rows have not changed
WATCH_AGAIN_SECONDS = 1

Value = TypeVar("Value")


class _Recent:
    """What this process has just worked out. Of several threads that want one value, only the first makes it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[float, threading.Lock, list[Any]]] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            now = time.monotonic()
            while self._entries and self._entries[oldest := next(iter(self._entries))][0] < now:
                del self._entries[oldest]
            _, making, made = self._entries.setdefault(key, (now + self._seconds, threading.Lock(), []))
        with making:
            if not made:
                made.append(make())
        return cast(Value, made[0])

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)


_shared, _kept, _watched = _Recent(SHARED_SECONDS), _Recent(KEPT_SECONDS), _Recent(WATCH_AGAIN_SECONDS)


@login_required
@never_cache
def poll(request: HttpRequest, job_id: int) -> HttpResponse:
    seen, asked = queries.glance(request.user, job_id), request.GET.dict()
    if not seen.is_finished:
        _watched.get(seen.account_id, lambda: hints.watch_account(seen.account_id))
    stamp, everything = sections.stamp(seen.revision, seen.problem, seen.silent_since), "all" in asked
    if asked.get("stamp") == stamp:
        return HttpResponse(status=204)

    def render() -> sections.Sections:
        return sections.render(queries.get(request.user, job_id), everything)

    def update() -> sections.Sections:
        if (marks := changes.marks(job_id)) is None:
            return render()
        key = (*viewer, stamp.partition(".")[2], marks.rest)
        whole = _kept.get(key, render)
        if whole.job.revision > marks.progress["revision"]:  # it changed meanwhile, so this is not what the key says
            _kept.forget(key)
        if whole.job.revision >= marks.progress["revision"]:
            return whole
        measured = _kept.get((*key, marks.telemetry), lambda: sections.with_telemetry(whole))
        return sections.with_progress(measured, marks, stamp, everything)

    viewer = (job_id, seen.created, seen.is_foreign, everything)
    rendered = _shared.get((*viewer, stamp), update) if "stamp" in asked else render()
    changed = rendered.unlike(asked.get("seen", "").split("."))
    context = {"job": rendered.job, "sections": rendered, "changed": changed, "news": news(asked, rendered)}
    return HttpResponse(render_to_string("jobs/update.html", context))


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
