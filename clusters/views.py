"""The pages on which a user connects their accounts. None of them contacts a cluster."""

import functools
import zlib
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from clusters import access, actions, audit
from clusters.forms import LoginForm
from clusters.models import Account, Cluster

SHARED = "shared"


@login_required
@never_cache
def listing(request: HttpRequest) -> HttpResponse:
    assert request.user.is_authenticated
    accounts = Account.objects.exclude(state=Account.State.REMOVED).select_related("cluster")
    own = {account.cluster_id: account for account in accounts.filter(owner=request.user.pk)}
    shared = {account.cluster_id: account for account in accounts.filter(owner=None)}
    clusters = access.connectable(request.user)
    rows = [(cluster, own.get(cluster.pk), shared.get(cluster.pk), _lack(cluster)) for cluster in clusters]
    return render(request, "clusters/list.html", {"rows": rows})


@sensitive_post_parameters()
@login_required
@never_cache
def page(request: HttpRequest, name: str, whose: str) -> HttpResponse:
    cluster, account = _find(request, name, whose)
    form = None
    if whose != SHARED:
        form = LoginForm(cluster, account, request.POST if request.method == "POST" else None)
        if form.is_valid() and (saved := _save(request, cluster, form)):
            return redirect(saved)
    context: dict[str, Any] = {"cluster": cluster, "form": form, "lack": _lack(cluster)}
    if account and account.state != Account.State.REMOVED:
        context |= _live(account) | _certificate(account)
    return render(request, "clusters/account.html", context)


@login_required
@never_cache
def live(request: HttpRequest, name: str, whose: str) -> HttpResponse:
    """204 while nothing has changed, so that a half-typed answer stays."""
    account = _find(request, name, whose)[1]
    if not account or account.state == Account.State.REMOVED:
        return HttpResponseClientRefresh()
    context = _live(account)
    if request.GET.get("stamp") == context["stamp"]:
        return HttpResponse(status=204)
    return render(request, "clusters/live.html", context)


def _button(act: Callable[[HttpRequest, Account], None]) -> Callable[..., HttpResponse]:
    @sensitive_post_parameters()
    @login_required
    @require_POST
    @functools.wraps(act)
    def view(request: HttpRequest, name: str, whose: str) -> HttpResponse:
        try:
            if account := _find(request, name, whose)[1]:
                act(request, account)
        except actions.NotDone as error:
            messages.error(request, str(error))
        return redirect("clusters:account", name, whose)

    return view


@_button
def connect(request: HttpRequest, account: Account) -> None:
    actions.connect(account)


@_button
def cancel(request: HttpRequest, account: Account) -> None:
    actions.cancel(account)


@_button
@sensitive_variables()
def answer(request: HttpRequest, account: Account) -> None:
    actions.answer(account, request.POST.get("question", "").replace("\0", ""), request.POST.getlist("answer"))


@_button
def trust(request: HttpRequest, account: Account) -> None:
    fingerprint = request.POST.get("fingerprint", "")
    actions.trust(account, fingerprint, by_staff=request.user.is_staff, checked="checked" in request.POST)


@_button
def disconnect(request: HttpRequest, account: Account) -> None:
    with transaction.atomic():
        actions.disconnect(account)
        audit.record_account(request.user, "disconnect-account", account)


@_button
def remove(request: HttpRequest, account: Account) -> None:
    if account.owner_id is None:
        raise actions.NotDone("A shared account is removed in the admin site.")
    had_key = account.method == Account.Method.KEY
    actions.remove(account)
    advice = " Delete its line from authorized_keys on the cluster too." if had_key else ""
    messages.success(request, f"The account is removed, and any key of its is erased. Your jobs stay.{advice}")


def _find(request: HttpRequest, name: str, whose: str) -> tuple[Cluster, Account | None]:
    assert request.user.is_authenticated
    cluster = get_object_or_404(access.connectable(request.user), name=name)
    accounts = cluster.accounts.select_related("checkup")
    if whose != SHARED:
        return cluster, accounts.filter(owner=request.user.pk).first()
    if not request.user.is_staff:
        raise Http404
    return cluster, get_object_or_404(accounts, owner=None)


def _save(request: HttpRequest, cluster: Cluster, form: LoginForm) -> str:
    """Returns where to go on, unless the form has a new error."""
    assert request.user.pk
    try:
        account = actions.save(cluster, request.user.pk, form.login, form.cleaned_data["work_root"])
    except actions.NotDone as error:
        form.add_error("username", str(error))
        return ""
    return account.get_absolute_url()


def _live(account: Account) -> dict[str, Any]:
    checkup = getattr(account, "checkup", None)
    progress = checkup and (checkup.pk, checkup.stage, checkup.is_stale, checkup.question, checkup.reply_key)
    facts = (account.state, account.problem, account.shown_key, progress, checkup and checkup.results)
    return {"account": account, "checkup": checkup, "stamp": f"{zlib.crc32(ascii(facts).encode()):x}"}


def _certificate(account: Account) -> dict[str, Any]:
    if not account.certificate:
        return {}
    from gpuportal.schedulers import keys  # paramiko is slow to import, and pages rarely need it

    expiry = keys.expiry(account.certificate)
    return {"expiry": expiry, "expired": expiry and expiry <= timezone.now()}


def _lack(cluster: Cluster) -> str:
    """Why the job form does not offer it, even with an account."""
    if not cluster.enabled:
        return "It takes no new jobs."
    if not cluster.pools.filter(enabled=True).exists():
        if cluster.reads_pools:
            return "It takes jobs once its GPU partitions have been read, through a connected account."
        return "It takes jobs once the portal's staff have added a pool."
    return "" if cluster.environments.exists() else "It takes jobs once it has an environment."
