from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from portal import api, refusals
from portal.views import health, presets, reference, signin, usage

handler400 = refusals.bad_request
urlpatterns = [
    path("", RedirectView.as_view(pattern_name="jobs:list")),
    path("", include("jobs.urls")),
    path("", include("jobs.environments.urls")),
    path("", include("jobs.datasets.urls")),
    path("", include("jobs.secrets.urls")),
    path("", include("jobs.groups.urls")),
    path("", include("jobs.sweeps.urls")),
    path("", include("jobs.comparing.urls")),
    path("", include("jobs.notifications.urls")),
    path("", include("jobs.hours.urls")),
    path("", include("jobs.attention.urls")),
    path("", include("clusters.urls")),
    path("", include("portal.tokens.urls")),
    path("usage", usage.pools, name="usage"),
    path("usage/now.csv", usage.now_csv, name="usage-now-csv"),
    path("usage/occupancy", usage.occupancy, name="usage-occupancy"),
    path("usage/occupancy.csv", usage.occupancy, {"as_csv": True}, name="usage-occupancy-csv"),
    path("clusters/add", presets.add, name="add-cluster"),
    path("healthz", health.healthz),
    path("sign-in", signin.SignIn.as_view(), name="sign-in"),
    path("sign-in/<str:secret>", signin.link, name="link"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("password", signin.password, name="password"),
    path("", include("portal.campus.urls")),
    # In place of the admin site's own, which would check passwords without a limit.
    path("admin/login/", signin.SignIn.as_view()),
    path("admin/password_change/", admin.site.admin_view(signin.password)),
    path("admin/", admin.site.urls),
    path("api/v1/docs", reference.page, name="api-docs"),
    path("api/v1/openapi.json", reference.document, name="openapi"),
    path("api/v1/", api.api.urls),
    re_path("^api/", api.no_such_route),
]
