from django.urls import path

from jobs.sweeps import views

app_name = "sweeps"
urlpatterns = [
    path("sweeps", views.listing, name="list"),
    path("sweeps/preview", views.preview, name="preview"),
    path("sweeps/<int:sweep_id>", views.detail, name="detail"),
    path("sweeps/<int:sweep_id>/cancel", views.act, {"action": views.cancel}, name="cancel"),
    path("sweeps/<int:sweep_id>/pause", views.act, {"action": views.pause}, name="pause"),
    path("sweeps/<int:sweep_id>/resume", views.act, {"action": views.resume}, name="resume"),
    path("sweeps/<int:sweep_id>/cap", views.act, {"action": views.cap}, name="cap"),
    path("sweeps/<int:sweep_id>/share", views.act, {"action": views.share}, name="share"),
    path("sweeps/<int:sweep_id>/delete", views.act, {"action": views.delete}, name="delete"),
]
