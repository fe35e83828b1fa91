"""The Secrets page. It never shows a value, not even one that it has just refused."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from django.views.decorators.http import require_POST

from jobs.models import Job
from jobs.secrets import vault
from jobs.states import FINISHED


@sensitive_variables()
@sensitive_post_parameters()
@login_required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _show(request, request.GET.get("replace", ""), {})
    name = request.POST.get("name", "").strip()
    try:
        secret, is_new = vault.put(cast(int, request.user.pk), name, request.POST.get("value", ""))
    except ValidationError as error:
        return _show(request, name, error.message_dict)
    then = "Tick it in a job's form." if is_new else "A job that is under way gets the new value when it is resumed."
    messages.success(request, f"{secret} is {'set' if is_new else 'replaced'}. {then}")
    return redirect("secrets:list")


@login_required
@require_POST
def delete(request: HttpRequest, name: str) -> HttpResponse:
    try:
        vault.delete(cast(int, request.user.pk), name)
    except Http404 as error:
        messages.error(request, str(error))
    else:
        messages.success(request, f"{name} is deleted.")
    return redirect("secrets:list")


def _show(request: HttpRequest, name: str, errors: dict[str, list[str]]) -> HttpResponse:
    owner_id = cast(int, request.user.pk)
    unfinished = Job.objects.filter(owner=owner_id).exclude(state__in=FINISHED)
    uses = [(pk, {*names, git.get("secret")}) for pk, names, git in unfinished.values_list("pk", "secrets", "git")]
    rows = [(secret, [pk for pk, names in uses if secret.name in names]) for secret in vault.of(owner_id)]
    context = {
        "rows": rows,
        "name": "" if vault.name_fault(name) else name,
        "replacing": any(secret.name == name for secret, _ in rows),
        "errors": errors,
    }
    return render(request, "secrets/list.html", context, status=422 if errors else 200)
