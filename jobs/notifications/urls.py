from django.urls import path

from jobs.notifications import views

app_name = "notifications"
urlpatterns = [
    path("notifications", views.page, name="page"),
    path("notifications/deliveries", views.deliveries, name="deliveries"),
    path("notifications/<int:destination_id>/events", views.choose, name="choose"),
    path("notifications/<int:destination_id>/test", views.send_test, name="test"),
    path("notifications/<int:destination_id>/remove", views.remove, name="remove"),
]
