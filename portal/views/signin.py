"""Signing in by a one-time link, and choosing a password afterwards."""

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from portal.models import SignInLink, User


def new_link(user: User) -> str:
    """The path of a link that replaces the user's earlier ones."""
    SignInLink.objects.filter(user=user).delete()
    return reverse("link", args=[SignInLink.issue(user)])


@require_GET  # not HEAD, with which programs check a link without following it
@never_cache
def link(request: HttpRequest, secret: str) -> HttpResponse:
    if (user := SignInLink.redeem(secret)) is None:
        return render(request, "registration/link_spent.html", status=403)
    auth.login(request, user)
    request.session["by_link"] = True
    return redirect("jobs:list")


@login_required
def password(request: HttpRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)
    # A link is also the way back in for someone who has forgotten a password.
    ask_old = user.has_usable_password() and not request.session.get("by_link")
    form = (PasswordChangeForm if ask_old else SetPasswordForm)(user, request.POST or None, label_suffix="")
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        request.session.pop("by_link", None)
        messages.success(request, "Your password is saved.")
        return redirect("jobs:list")
    return render(request, "registration/password.html", {"form": form})
