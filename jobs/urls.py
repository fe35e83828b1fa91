from django.urls import path

from jobs.views import detail, files, listing, new

app_name = "jobs"
urlpatterns = [
    path("jobs", listing.jobs, name="list"),
    path("jobs/new", new.form, name="new"),
    path("jobs/new/options", new.options, name="options"),
    path("jobs/new/preview", new.preview, name="preview"),
    path("jobs/<int:job_id>", detail.page, name="detail"),
    path("jobs/<int:job_id>/live", detail.live, name="live"),
    path("jobs/<int:job_id>/again", new.again, name="again"),
    path("jobs/<int:job_id>/cancel", detail.cancel, name="cancel"),
    path("jobs/<int:job_id>/interrupt", detail.interrupt, name="interrupt"),
    path("jobs/<int:job_id>/delete", detail.delete, name="delete"),
    path("jobs/<int:job_id>/charts", files.charts, name="charts"),
    path("jobs/<int:job_id>/log", files.log, name="log"),
    path("jobs/<int:job_id>/log/view", files.log_view, name="log-view"),
    path("jobs/<int:job_id>/inputs/<int:input_id>", files.input_file, name="input"),
    path("jobs/<int:job_id>/artifacts/<str:name>", files.artifact, name="artifact"),
]
