"""Responses that a browser saves or shows as text, and never runs."""

from django.http import FileResponse, Http404, HttpResponse, StreamingHttpResponse

from jobs import logs
from jobs.doctoring import showing
from jobs.models import Artifact, Blob, Job


def artifact(job: Job, name: str) -> FileResponse:
    found = job.artifacts.filter(name=name.replace("\0", " "), stage=Artifact.Stage.READY).first()
    if found is None:
        raise Http404(f"Job {job.pk} has no artifact “{name}”{'' if job.is_finished else ' yet'}.")
    try:
        content = found.file.open("rb")
    except FileNotFoundError:
        raise Http404(f"“{name}” has just been pruned.") from None
    if found.path:
        filename = "".join(letter if letter.isprintable() else "_" for letter in found.path.rpartition("/")[2])
        return FileResponse(content, as_attachment=True, filename=filename, content_type="application/octet-stream")
    return FileResponse(content, as_attachment=True, filename=found.download_name)


def input_file(job: Job, input_id: int) -> FileResponse:
    found = job.inputs.select_related("blob").filter(pk=input_id).first()
    if found is None:
        raise Http404(f"Job {job.pk} has no such file.")
    return _upload(found.blob, found.name)


def project(job: Job) -> FileResponse:
    if job.project is None:
        raise Http404(f"Job {job.pk} was not uploaded as a project.")
    return _upload(job.project, job.project_name)


def _upload(blob: Blob, name: str) -> FileResponse:
    return FileResponse(
        blob.path.open("rb"), as_attachment=True, filename=name, content_type="application/octet-stream"
    )


def slowdown_report(job: Job) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="job-{job.pk}-slowdown.txt"'}
    return HttpResponse(showing.report(job), content_type="text/plain; charset=utf-8", headers=headers)


def log(job: Job, offset: int = 0) -> StreamingHttpResponse:
    response = StreamingHttpResponse(logs.chunks(job, offset), content_type="text/plain; charset=utf-8")
    response["Content-Length"] = max(0, job.log_size - offset)
    return response
