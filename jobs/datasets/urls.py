from django.urls import path

from jobs.datasets import views

app_name = "datasets"
urlpatterns = [
    path("datasets", views.page, name="list"),
    path("datasets/table", views.table, name="table"),
    path("datasets/delete", views.delete, name="delete"),
    path("datasets/uploads", views.begin, name="uploads"),
    path("datasets/uploads/<str:name>", views.content, name="content"),
]
