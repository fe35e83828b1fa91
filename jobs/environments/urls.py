from django.urls import path

from jobs.environments import views

app_name = "environments"
urlpatterns = [
    path("environments", views.listing, name="list"),
    path("environments/new", views.new, name="new"),
    path("environments/<int:environment_id>", views.detail, name="detail"),
    path("environments/<int:environment_id>/live", views.live, name="live"),
    path("environments/<int:environment_id>/again", views.new, name="again"),
    path("environments/<int:environment_id>/delete", views.delete, name="delete"),
]
