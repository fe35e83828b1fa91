from django.urls import path

from jobs.groups import views

app_name = "groups"
urlpatterns = [
    path("groups", views.groups, name="list"),
    path("groups/<str:name>", views.group, name="detail"),
    path("jobs/<int:job_id>/share", views.share, name="share"),
]
