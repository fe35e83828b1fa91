from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from clusters.models import Cluster
from jobs import hints


@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    """With ?only=web, a web server that can show pages is healthy, whatever has become of the workers."""
    only_web = request.GET.get("only") == "web"
    try:
        Cluster.objects.exists()
        problem = "" if only_web or hints.worker_is_alive() else "No worker is running, or Redis is down."
    except DatabaseError:
        problem = "The database does not answer."
    return HttpResponse(f"{problem or 'ok'}\n", content_type="text/plain", status=503 if problem else 200)
