"""Fill the job form from a submit file."""

import json
from typing import cast

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from jobs.intake import importing


@login_required
@require_POST
def report(request: HttpRequest) -> HttpResponse:
    """The page's script takes the fields from this report. Nothing is stored."""
    file = request.FILES.get("file")
    try:
        imported = importing.read(cast(AbstractBaseUser, request.user), file, shown=request.POST.get("cluster", ""))
    except ValidationError as error:
        return render(request, "jobs/import_report.html", {"problems": error.messages})
    context = {"file": file, "imported": imported, "fields": json.dumps(imported.fields)}
    return render(request, "jobs/import_report.html", context)
