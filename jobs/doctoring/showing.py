"""Telemetry as the page and the API show it."""

import dataclasses
from typing import Any

from django.http import Http404

from gpuportal.doctor.telemetry import Sample
from jobs import prepared
from jobs.doctoring import examining
from jobs.groups.privacy import Veil
from jobs.models import Examination, Job

_BRIEF = prepared.Query(lambda job: Examination.objects.filter(job=job).defer("gauges"))


def brief(job: Job) -> Examination:
    return _BRIEF.first(job.pk) or Examination(job=job)


def latest(row: Examination) -> list[Sample]:
    """Of each node of the last start."""
    return [node.latest for node in examining.load_notes(row).vitals.nodes]


def telemetry(job: Job) -> dict[str, Any]:
    row = examining.ROW.first(job.pk) or Examination(job=job)
    return {"charts": examining.load_gauges(row).charts(), "nodes": list(map(dataclasses.asdict, latest(row)))}


def report(job: Job) -> str:
    if text := brief(job).report:
        return Veil(job).text(text)
    raise Http404(f"Job {job.pk} has had no slowdown, so there is no report.")
