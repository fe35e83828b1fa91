from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from clusters.models import Cluster
from jobs import hints


@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        Cluster.objects.exists()
        problem = "" if hints.worker_is_alive() else "No worker is running, or Redis is down."
    except DatabaseError:
        problem = "The database does not answer."
    return HttpResponse(f"{problem or 'ok'}\n", content_type="text/plain", status=503 if problem else 200)
