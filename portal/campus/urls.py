from django.urls import path

from portal.campus import views

app_name = "campus"
urlpatterns = [
    path("campus/sign-in", views.sign_in, name="sign-in"),
    path("campus/link", views.link, name="link"),
    path("campus/callback", views.callback, name="callback"),
    path("campus/confirm", views.confirm, name="confirm"),
]
