"""The API's reference. It needs no sign-in, and tells nothing of any user.

The CSRF check is off, since it would store a stranger's upload before the method is refused.
"""

from csp.decorators import csp_update
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from portal import openapi


@csrf_exempt
@require_safe
@csp_update({"img-src": ["data:"]})  # Swagger UI's style sheet has its icons in it
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "reference.html")


@csrf_exempt
@require_safe
def document(request: HttpRequest) -> HttpResponse:
    return JsonResponse(openapi.document())
