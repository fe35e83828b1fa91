"""Responses that a browser saves or shows as text, and never runs."""

import io
import logging
import os
from typing import IO

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase

from jobs import inert, ranges, storage
from jobs.api.refusal import Refusal
from jobs.doctoring import showing
from jobs.models import Artifact, Blob, Job

logger = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"


def artifact(request: HttpRequest, job: Job, name: str, saved_as: str = "") -> HttpResponseBase:
    found = job.artifacts.filter(name=name.replace("\0", " "), stage=Artifact.Stage.READY).first()
    if found is None:
        raise Http404(f"Job {job.pk} has no artifact “{name}”{'' if job.is_finished else ' yet'}.")
    try:
        content = storage.read(str(found.file))
    except FileNotFoundError:
        if job.artifacts.filter(pk=found.pk, stage=Artifact.Stage.READY).exists():
            raise Http404(f"“{name}” is missing from the portal's storage. Tell the portal's staff.") from None
        raise Http404(f"“{name}” has just been pruned.") from None
    except storage.Unavailable as error:
        logger.warning("Could not read %s: %s", found.file, error.__cause__)
        advice = "Try again in a while, and tell the portal's staff if it lasts."
        return ranges.refusal(request, Refusal(503, f"{error.strerror}. {advice}"))
    return _file(request, content, found.sha256, saved_as or found.path or found.download_name)


def input_file(request: HttpRequest, job: Job, input_id: int) -> HttpResponseBase:
    found = job.inputs.select_related("blob").filter(pk=input_id).first()
    if found is None:
        raise Http404(f"Job {job.pk} has no such file.")
    return _upload(request, found.blob, found.name)


def project(request: HttpRequest, job: Job) -> HttpResponseBase:
    if job.project is None:
        raise Http404(f"Job {job.pk} was not uploaded as a project.")
    return _upload(request, job.project, job.project_name)


def slowdown_report(job: Job) -> HttpResponse:
    return inert.attachment(HttpResponse(showing.report(job), content_type=_TEXT), f"job-{job.pk}-slowdown.txt")


def log(request: HttpRequest, job: Job, offset: int = 0) -> HttpResponseBase:
    """A range counts from `offset`. The log only grows, so its length tells its versions apart."""
    span = range(min(offset, job.log_size), job.log_size)
    try:
        content = (job.data_folder / "log").open("rb") if span else io.BytesIO()
    except FileNotFoundError:
        raise Http404(f"The log of job {job.pk} is no longer here.") from None
    version = f"{job.created.timestamp():.6f}-{span.start}-{span.stop}"
    return inert.text(ranges.respond(request, content, span, version, _TEXT))


def _upload(request: HttpRequest, blob: Blob, name: str) -> HttpResponseBase:
    try:
        content = blob.path.open("rb")
    except FileNotFoundError:
        raise Http404(f"“{name}” is missing from the portal's storage. Tell the portal's staff.") from None
    return _file(request, content, blob.sha256, name)


def _file(request: HttpRequest, content: IO[bytes], sha256: str, name: str) -> HttpResponseBase:
    response = ranges.respond(request, content, range(content.seek(0, os.SEEK_END)), sha256, "application/octet-stream")
    return inert.attachment(response, name) if response.streaming else inert.text(response)
