from django.urls import path

from jobs import actions
from jobs.views import browse, detail, doctor, files, importing, listing, live, new, trial

app_name = "jobs"
urlpatterns = [
    path("jobs", listing.jobs, name="list"),
    path("jobs/new", new.form, name="new"),
    path("jobs/new/options", new.options, name="options"),
    path("jobs/new/preview", new.preview, name="preview"),
    path("jobs/new/forecast", new.forecast, name="forecast"),
    path("jobs/new/import", importing.report, name="import"),
    path("jobs/<int:job_id>", detail.page, name="detail"),
    path("jobs/<int:job_id>/live", live.poll, name="live"),
    path("jobs/<int:job_id>/again", new.again, name="again"),
    path("jobs/<int:job_id>/real", trial.submit_real, name="real"),
    path("jobs/<int:job_id>/resume", new.resume, name="resume"),
    path("jobs/<int:job_id>/cancel", detail.act, {"action": actions.cancel}, name="cancel"),
    path("jobs/<int:job_id>/pause", detail.act, {"action": actions.pause}, name="pause"),
    path("jobs/<int:job_id>/abandon", detail.act, {"action": actions.abandon}, name="abandon"),
    path("jobs/<int:job_id>/interrupt", detail.act, {"action": actions.interrupt}, name="interrupt"),
    path("jobs/<int:job_id>/folders/remove", detail.act, {"action": actions.remove_folders}, name="remove-folders"),
    path("jobs/<int:job_id>/files", browse.page, name="files"),
    path("jobs/<int:job_id>/delete", detail.delete, name="delete"),
    path("jobs/<int:job_id>/charts", files.charts, name="charts"),
    path("jobs/<int:job_id>/telemetry", doctor.telemetry, name="telemetry"),
    path("jobs/<int:job_id>/slowdown", doctor.report, name="slowdown"),
    path("jobs/<int:job_id>/remedy", doctor.remedy, name="remedy"),
    path("jobs/<int:job_id>/log", files.log, name="log"),
    path("jobs/<int:job_id>/log/view", files.log_view, name="log-view"),
    path("jobs/<int:job_id>/inputs/<int:input_id>", files.input_file, name="input"),
    path("jobs/<int:job_id>/project", files.project, name="project"),
    path("jobs/<int:job_id>/artifacts/<str:name>", files.artifact, name="artifact"),
    path("jobs/<int:job_id>/artifacts/<str:name>/pin", detail.pin, {"pinned": True}, name="pin"),
    path("jobs/<int:job_id>/artifacts/<str:name>/unpin", detail.pin, {"pinned": False}, name="unpin"),
]
