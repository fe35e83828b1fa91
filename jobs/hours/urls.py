from django.urls import path

from jobs.hours import views

app_name = "hours"
urlpatterns = [
    path("usage/history", views.page, name="history"),
    path("usage/history.csv", views.download, name="csv"),
]
