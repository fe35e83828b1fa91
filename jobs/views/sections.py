"""The parts of a job page. A poll gets only those that differ from what its page has, so focus and selections stay."""

import copy
import zlib
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import Q, Sum
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.safestring import SafeString, mark_safe

from jobs import actions, checkpoints, protection, series, trials
from jobs.doctoring import showing
from jobs.groups.privacy import Veil
from jobs.intake import variables, wishes
from jobs.models import Artifact, Examination, Job
from jobs.views import changes, timeline

NAMES = (
    *("heading", "actions", "protection", "status", "downloads", "timeline", "where", "provenance"),
    *("findings", "gpus"),
)
FRAMEWORKS = ("jax", "keras", "tensorflow", "tensorflow-cpu", "tensorflow_cpu", "torch")
SHOWN_ARTIFACTS = 8


@dataclass(frozen=True)
class Sections:
    job: Job
    context: dict[str, Any]
    html: dict[str, SafeString]
    digests: list[str]
    poll_url: str
    points: int
    readings: int

    def unlike(self, digests: list[str]) -> dict[str, SafeString]:
        seen = set(zip(NAMES, digests, strict=False))
        return {
            name: self.html[name]
            for name, digest in zip(NAMES, self.digests, strict=True)
            if (name, digest) not in seen
        }


def stamp(revision: int, problem: str, silent_since: datetime | None) -> str:
    """Changes whenever a section could have. A job's protection can change by time alone."""
    is_silent = silent_since and (timezone.now() - silent_since).total_seconds() >= settings.SILENT_SECONDS
    return f"{revision}.{zlib.crc32(f'{problem}{is_silent}'.encode()):x}"


def render(job: Job, everything: bool) -> Sections:
    stamped = stamp(job.revision, job.account.problem, job.silent_since)
    veil = Veil(job)
    job = veil.job()
    events, more_events = timeline.lines(job, everything)
    for event in events:
        event.text = veil.text(event.text)
    artifacts = job.artifacts.exclude(stage=Artifact.Stage.PRUNED)
    newest = Q(pk__in=artifacts[:SHOWN_ARTIFACTS].values("pk"))
    shown = list((artifacts if everything else artifacts.filter(newest | Q(pinned=True))).defer("contents", "needs"))
    for artifact in shown:
        artifact.problem = veil.text(artifact.problem)
    *earlier, last = job.submissions.select_related("account__cluster")
    start = job.starts.last()
    packages = sorted(start.packages.items(), key=lambda package: package[0].lower()) if start else []
    examination = showing.brief(job)
    # The job's reason already tells these, so only their buttons are added.
    told = [finding for finding in job.findings if finding.get("title", "") in job.reason]
    context = {
        "findings": [finding for finding in job.findings if finding not in told],
        "told": told,
        **_telemetry(examination),
        **_progress(job),
        "site_options": {wishes.LABELS[name]: value for name, value in job.site_options.items()},
        "variables": variables.write(job.variables),
        "packages": packages,
        "frameworks": [package for package in packages if package[0].lower() in FRAMEWORKS],
        "verdict": protection.of(job),
        "trial": trials.report(job),
        "real_job": None if job.is_foreign else actions.real_job(job),
        "submission": last,
        "earlier": [row for row in reversed(earlier) if row.scheduler_id],
        "kept_folders": [row for row in (*earlier, last) if row.kept_because],
        "has_folder": any(row.attempted and not row.folder_removed for row in (*earlier, last)),
        "synced": checkpoints.of(job).filter(stage=Artifact.Stage.READY).first(),
        "stalled": job.account.problem or artifacts.filter(stage__in=Artifact.UNDER_WAY).exclude(problem="").exists(),
        "start": start,
        "inputs": job.inputs.filter(Q(unpacked=False) | Q(name=job.entry)).select_related("blob"),
        "unpacked": job.inputs.filter(unpacked=True).count() if job.project_id else 0,
        "model": artifacts.filter(kind=Artifact.Kind.MODEL, stage=Artifact.Stage.READY).first(),
        "events": events,
        "artifacts": shown,
        "any_holds": any(row.holds for row in shown),
        "more_events": more_events,
        "more_artifacts": artifacts.count() - len(shown),
    }
    points = job.series.aggregate(total=Sum("points"))["total"] or 0
    html = {name: _render(name, context) for name in NAMES}
    return _assemble(context, html, stamped, everything, points, examination.readings)


def with_telemetry(earlier: Sections) -> Sections:
    """For `with_progress` to finish."""
    examination = showing.brief(earlier.job)
    html = {**earlier.html, "gpus": _render("gpus", {**earlier.context, **_telemetry(examination)})}
    return replace(earlier, html=html, readings=examination.readings)


def with_progress(earlier: Sections, marks: changes.Marks, stamped: str, everything: bool) -> Sections:
    job = copy.copy(earlier.job)
    vars(job).update(marks.progress)
    context = {**earlier.context, **_progress(job)}
    html = {**earlier.html, "status": _render("status", context)}
    return _assemble(context, html, stamped, everything, marks.points, earlier.readings)


def _telemetry(examination: Examination) -> dict[str, Any]:
    samples = showing.latest(examination)
    any_gpus = any(sample.gpus for sample in samples)
    return {"samples": samples, "any_gpus": any_gpus, "has_report": bool(examination.report)}


def _progress(job: Job) -> dict[str, Any]:
    return {"job": job, "metrics": sorted(job.metrics.items(), key=lambda metric: series.order(metric[0]))}


def _render(name: str, context: dict[str, Any]) -> SafeString:
    return mark_safe(render_to_string(f"jobs/live/{name}.html", context))


def _assemble(
    context: dict[str, Any], html: dict[str, SafeString], stamped: str, everything: bool, points: int, readings: int
) -> Sections:
    job, digests = context["job"], [f"{zlib.crc32(text.encode()):x}" for text in html.values()]
    url = f"{reverse('jobs:live', args=[job.pk])}?{'all&' * everything}stamp={stamped}&seen={'.'.join(digests)}"
    return Sections(job, context, html, digests, url, points, readings)
