from django.urls import path, re_path

from clusters import views

_ACCOUNT = r"^clusters/(?P<name>[-\w]+)/(?P<whose>account|shared)"

app_name = "clusters"
urlpatterns = [
    path("clusters", views.listing, name="list"),
    re_path(f"{_ACCOUNT}$", views.page, name="account"),
    re_path(f"{_ACCOUNT}/live$", views.live, name="live"),
    re_path(f"{_ACCOUNT}/connect$", views.connect, name="connect"),
    re_path(f"{_ACCOUNT}/cancel$", views.cancel, name="cancel"),
    re_path(f"{_ACCOUNT}/answer$", views.answer, name="answer"),
    re_path(f"{_ACCOUNT}/trust$", views.trust, name="trust"),
    re_path(f"{_ACCOUNT}/disconnect$", views.disconnect, name="disconnect"),
    re_path(f"{_ACCOUNT}/remove$", views.remove, name="remove"),
]
