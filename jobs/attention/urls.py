from django.urls import path

from jobs.attention import views
from jobs.states import CANCEL, PAUSE

app_name = "attention"
urlpatterns = [
    path("usage/attention", views.page, name="list"),
    path("usage/attention/pause", views.act, {"action": PAUSE}, name="pause"),
    path("usage/attention/cancel", views.act, {"action": CANCEL}, name="cancel"),
    path("usage/audit", views.audit_page, name="audit"),
    path("usage/audit.csv", views.audit_download, name="audit-csv"),
]
