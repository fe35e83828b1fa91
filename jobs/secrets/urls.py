from django.urls import path

from jobs.secrets import views

app_name = "secrets"
urlpatterns = [
    path("secrets", views.page, name="list"),
    path("secrets/<str:name>/delete", views.delete, name="delete"),
]
