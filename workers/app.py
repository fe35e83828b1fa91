"""The Celery app. Its tasks and its account loops are loaded only in a worker."""

from celery import Celery

app = Celery("gpuportal", include=["workers.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
