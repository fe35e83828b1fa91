from django.urls import path

from jobs.comparing import exports, views

app_name = "comparing"
urlpatterns = [
    path("compare", views.page, name="page"),
    path("compare/chart", views.export, {"write": views.chart}, name="chart"),
    path("compare/csv", views.export, {"write": views.spreadsheet}, name="csv"),
    path("compare/model", views.export, {"write": exports.best_model}, name="model"),
]
