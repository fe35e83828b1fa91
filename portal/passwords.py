"""Who may have a password, and the forms that check one. Every such check is throttled."""

import contextlib
from collections.abc import Iterator
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse

from portal.campus import identities
from portal.models import User
from portal.throttling import guesses

BY_LINK = "by_link"
TURNED_OFF = "This portal does not use passwords."
_THROTTLED = "throttled"


def must_repeat(request: HttpRequest, user: User) -> bool:
    """A link is also the way back in for someone who has forgotten a password."""
    return settings.PASSWORD_SIGN_IN and user.has_usable_password() and not request.session.get(BY_LINK)


def why_not_set(request: HttpRequest, user: User) -> str:
    if not settings.PASSWORD_SIGN_IN:
        return TURNED_OFF
    # A password would outlast the campus account, and get round its second factor.
    if not user.has_usable_password() and not request.session.get(BY_LINK) and identities.of(user):
        return "You sign in through your campus. To have a password as well, ask staff for a one-time link."
    return ""


class SignInForm(AuthenticationForm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, label_suffix="", **options)

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request is not None
        with _throttled(guesses.at_sign_in(self.request, self.cleaned_data["username"])):
            return super().clean()


class ChangeForm(PasswordChangeForm):
    def clean_old_password(self) -> str:
        with _throttled(guesses.in_session(self.user.pk)):
            return super().clean_old_password()


class RepeatForm(forms.Form):
    password = forms.CharField(
        label="Your password on this portal",
        strip=False,
        widget=forms.PasswordInput(attrs={"autocomplete": "current-password"}),
    )

    def __init__(self, user: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.user = user

    def clean_password(self) -> None:
        with _throttled(guesses.in_session(self.user.pk)):
            if not self.user.check_password(self.cleaned_data["password"]):
                raise ValidationError("That is not your password. Enter it again.")


def with_status(response: HttpResponse, form: forms.BaseForm | None) -> HttpResponse:
    """The form's page, as a 429 if its password was not even checked."""
    for errors in form.errors.as_data().values() if form else ():
        for error in errors:
            if error.code == _THROTTLED and error.params:
                response.status_code, response["Retry-After"] = 429, error.params["seconds"]
    return response


@contextlib.contextmanager
def _throttled(guess: contextlib.AbstractContextManager[None]) -> Iterator[None]:
    try:
        with guess:
            yield
    except guesses.TooMany as error:
        text = f"{error} A one-time link from staff works at once."
        raise ValidationError(text, _THROTTLED, {"seconds": error.seconds}) from None
