"""A job page's sections. A poll gets only those that differ from what its page has, so focus and selections stay."""

import copy
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.conf import settings
from django.db.models import Model
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.safestring import SafeString, mark_safe

from jobs.groups.privacy import Veil
from jobs.models import Job
from jobs.views import changes, parts

NAMES = (
    *("heading", "actions", "protection", "status", "downloads", "timeline", "where", "provenance"),
    *("findings", "gpus"),
)
# The parts that change while a job runs, and the section that shows each.
_PARTS = {
    "files": (parts.files, "downloads"),
    "events": (parts.events, "timeline"),
    "telemetry": (parts.telemetry, "gpus"),
}
# What other sections may show of those parts.
_BORROWED = {"actions": ("model", "stalled"), "status": ("model", "synced"), "provenance": ("has_rounds",)}


@dataclass(frozen=True)
class Sections:
    job: Job
    veil: Veil
    everything: bool
    context: parts.Context
    html: dict[str, SafeString]
    circumstances: str
    points: int

    @property
    def readings(self) -> int:
        return int(self.context["readings"])

    @cached_property
    def digests(self) -> list[str]:
        return [f"{zlib.crc32(self.html[name].encode()):x}" for name in NAMES]

    @cached_property
    def poll_url(self) -> str:
        query = f"stamp={self.job.revision}.{self.circumstances}&seen={'.'.join(self.digests)}"
        return f"{reverse('jobs:live', args=[self.job.pk])}?{'all&' * self.everything}{query}"

    def unlike(self, digests: list[str]) -> dict[str, SafeString]:
        seen = set(zip(NAMES, digests, strict=False))
        return {
            name: self.html[name]
            for name, digest in zip(NAMES, self.digests, strict=True)
            if (name, digest) not in seen
        }


def circumstances(problem: str, silent_since: datetime | None) -> str:
    """Changes whenever a section could have though the job has not. Its protection can change by time alone."""
    is_silent = silent_since and (timezone.now() - silent_since).total_seconds() >= settings.SILENT_SECONDS
    return f"{zlib.crc32(f'{problem}{is_silent}'.encode()):x}"


def render(job: Job, everything: bool) -> Sections:
    around, veil = circumstances(job.account.problem, job.silent_since), Veil(job)
    job = veil.job()
    context = parts.facts(job) | parts.progress(job)
    for read, _ in _PARTS.values():
        context |= read(job, veil, everything)
    points = changes.points(job.pk)
    return Sections(job, veil, everything, context, _render(NAMES, context), around, points)


def refresh(earlier: Sections, marks: changes.Marks, changed: Collection[str]) -> Sections:
    """For a job whose facts are as they were. `changed` names the other parts that are not."""
    job = copy.copy(earlier.job)
    vars(job).update(marks.progress)
    moved = {name for name, value in marks.progress.items() if value != getattr(earlier.job, name)}
    context = earlier.context | parts.progress(job)
    touched = {"status"} if moved - {"revision", "log_size"} else set()
    for part in changed:
        read, section = _PARTS[part]
        context |= read(job, earlier.veil, earlier.everything)
        touched.add(section)
    for section, keys in _BORROWED.items():
        if not all(_is_alike(context[key], earlier.context[key]) for key in keys):
            touched.add(section)
    html = earlier.html | _render(touched, context)
    return replace(earlier, job=job, context=context, html=html, points=marks.points)


def _is_alike(one: object, other: object) -> bool:
    """Django takes two rows for equal by their ids alone."""
    if isinstance(one, Model) and isinstance(other, Model):
        return one is other or vars(one) | {"_state": None} == vars(other) | {"_state": None}
    return one == other


def _render(names: Collection[str], context: parts.Context) -> dict[str, SafeString]:
    return {name: mark_safe(render_to_string(f"jobs/live/{name}.html", context)) for name in names}
