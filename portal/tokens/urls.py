from django.urls import path

from portal.tokens import views

app_name = "tokens"
urlpatterns = [
    path("tokens", views.page, name="list"),
    path("tokens/<int:token_id>/revoke", views.revoke, name="revoke"),
]
