"""Signing in by a password or a one-time link, and choosing a password."""

from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import AuthenticationForm, SetPasswordForm
from django.contrib.auth.views import LoginView
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET

from portal import passwords, refusals
from portal.campus import identities
from portal.models import SignInLink, User
from portal.throttling import guesses


def new_link(user: User) -> str:
    """The path of a link that replaces the user's earlier ones."""
    SignInLink.objects.filter(user=user).delete()
    return reverse("link", args=[SignInLink.issue(user)])


class SignIn(LoginView):
    form_class = passwords.SignInForm

    def get_context_data(self, **more: Any) -> dict[str, Any]:
        return super().get_context_data(**more, campus=settings.OIDC, has_passwords=settings.PASSWORD_SIGN_IN)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not settings.PASSWORD_SIGN_IN:
            raise PermissionDenied(passwords.TURNED_OFF)
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        guesses.remember_browser(response, form.get_user().get_username())
        return response

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        return passwords.with_status(super().form_invalid(form), form)


@require_GET  # not HEAD, with which programs check a link without following it
@never_cache
def link(request: HttpRequest, secret: str) -> HttpResponse:
    if (user := SignInLink.redeem(secret)) is None:
        try:
            guesses.note_wrong(request, "links")
        except guesses.TooMany as error:
            return refusals.too_many(request, f"This link does not work. {error}", error.seconds)
        return render(request, "registration/link_spent.html", status=403)
    auth.login(request, user)
    request.session[passwords.BY_LINK] = True
    response = redirect("jobs:list")
    guesses.remember_browser(response, user.username)
    return response


@sensitive_post_parameters()
@login_required
@never_cache
def password(request: HttpRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)
    context = {"campus": settings.OIDC, "identity": identities.of(user)}
    if why_not := passwords.why_not_set(request, user):
        if request.method == "POST":
            raise PermissionDenied(why_not)
        return render(request, "registration/password.html", {**context, "why_not": why_not})
    kind = passwords.ChangeForm if passwords.must_repeat(request, user) else SetPasswordForm
    form = kind(user, request.POST or None, label_suffix="")
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        request.session.pop(passwords.BY_LINK, None)
        messages.success(request, "Your password is saved.")
        return redirect("jobs:list")
    return passwords.with_status(render(request, "registration/password.html", {**context, "form": form}), form)
