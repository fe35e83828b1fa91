"""What a job page's sections are made from, in parts that can each be read again alone."""

from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from jobs import actions, prepared, protection, series, trials
from jobs.doctoring import showing
from jobs.groups.privacy import Veil
from jobs.intake import variables, wishes
from jobs.models import Artifact, Input, Job, Start, Submission
from jobs.views import timeline

Context = dict[str, Any]
FRAMEWORKS = ("jax", "keras", "tensorflow", "tensorflow-cpu", "tensorflow_cpu", "torch")
SHOWN_ARTIFACTS = 8


class _Listed(NamedTuple):
    pk: int
    kind: str
    stage: str
    pinned: bool
    problem: str


def _artifacts(job_id: int) -> QuerySet[Artifact]:
    return Artifact.objects.filter(job=job_id).exclude(stage=Artifact.Stage.PRUNED)


_SUBMISSIONS = prepared.Query(lambda job: Submission.objects.filter(job=job).select_related("account__cluster"))
_LAST_START = prepared.Query(lambda job: Start.objects.filter(job=job).reverse()[:1])
_INPUTS = prepared.Query(
    lambda job, entry: Input.objects.filter(Q(unpacked=False) | Q(name=entry), job=job).select_related("blob")
)
_LISTED = prepared.Query(lambda job: _artifacts(job).values_list(*_Listed._fields))
_CHOSEN = prepared.Query(
    lambda job, ids: _artifacts(job).filter(pk__in=prepared.members(ids)).defer("contents", "needs")
)


def facts(job: Job) -> Context:
    *earlier, last = _SUBMISSIONS.of(job)
    start = next(iter(_LAST_START.of(job)), None)
    packages = sorted(start.packages.items(), key=lambda package: package[0].lower()) if start else []
    # The job's reason already tells these, so only their buttons are added.
    told = [finding for finding in job.findings if finding.get("title", "") in job.reason]
    return {
        "findings": [finding for finding in job.findings if finding not in told],
        "told": told,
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
        "start": start,
        "inputs": _INPUTS.of(job, job.entry),
        "unpacked": job.inputs.filter(unpacked=True).count() if job.project_id else 0,
    }


def files(job: Job, veil: Veil, everything: bool) -> Context:
    """A job can have thousands, so they are chosen by a few columns, and only the chosen are read whole."""
    listed = [_Listed(*row) for row in _LISTED.tuples(job.pk)]
    newest_ready = {row.kind: row.pk for row in reversed(listed) if row.stage == Artifact.Stage.READY}
    shown = {row.pk for place, row in enumerate(listed) if everything or row.pinned or place < SHOWN_ARTIFACTS}
    rows = {row.pk: row for row in _CHOSEN.of(job, [*shown, *newest_ready.values()])}
    for row in rows.values():
        row.problem = veil.text(row.problem)
    synced = rows.get(newest_ready.get(Artifact.Kind.CHECKPOINT, 0))
    return {
        "artifacts": [row for row in rows.values() if row.pk in shown],
        "any_holds": any(row.holds for row in rows.values() if row.pk in shown),
        "more_artifacts": len(listed) - len(shown),
        "synced": synced,
        "has_rounds": bool(synced and synced.round),
        "model": rows.get(newest_ready.get(Artifact.Kind.MODEL, 0)),
        "stalled": job.account.problem or any(row.problem and row.stage in Artifact.UNDER_WAY for row in listed),
    }


def events(job: Job, veil: Veil, everything: bool) -> Context:
    lines, more = timeline.lines(job, everything)
    for line in lines:
        line.text = veil.text(line.text)
    return {"events": lines, "more_events": more}


def telemetry(job: Job, veil: Veil, everything: bool) -> Context:
    examination = showing.brief(job)
    samples = showing.latest(examination)
    return {
        "samples": samples,
        "any_gpus": any(sample.gpus for sample in samples),
        "has_report": bool(examination.report),
        "readings": examination.readings,
    }


def progress(job: Job) -> Context:
    return {"job": job, "metrics": sorted(job.metrics.items(), key=lambda metric: series.order(metric[0]))}
