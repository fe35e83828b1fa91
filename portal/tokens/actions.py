"""What the Tokens page and the API share."""

from datetime import datetime, timedelta

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, QueryDict
from django.utils import timezone

from portal.models import ApiToken, User

MOST = 100
MOST_DAYS = 3650
_DAYS = f"Give a whole number of days from 1 to {MOST_DAYS:,}, or none for a token that does not expire."


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=100,
        error_messages={
            "required": "Name the token after where it will be used, such as “laptop”.",
            "max_length": "A name has at most 100 characters.",
        },
    )
    days = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MOST_DAYS,
        error_messages=dict.fromkeys(("invalid", "min_value", "max_value"), _DAYS),
    )

    def clean_name(self) -> str:
        name = " ".join(self.cleaned_data["name"].split())
        if not name.isprintable():
            raise ValidationError("A name cannot have control characters.")
        return name


def of(user: User) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(user=user).order_by("-id")


def create(user: User, data: QueryDict, latest: datetime | None = None) -> tuple[ApiToken, str]:
    """The token and its secret, which is not stored. It expires by `latest`. A ValidationError names its fields."""
    form = TokenForm(data)
    if not form.is_valid():
        raise ValidationError(form.errors.as_data())
    name, days = form.cleaned_data["name"], form.cleaned_data["days"]
    asked = timezone.now() + timedelta(days=days) if days else None
    with transaction.atomic():
        User.objects.select_for_update(no_key=True).get(pk=user.pk)  # so that two at once do not both pass the checks
        if of(user).filter(name=name).exists():
            raise ValidationError({"name": f"You already have a token “{name}”. Revoke it, or choose another name."})
        if of(user).exclude(name="").count() >= MOST:
            raise ValidationError({"name": f"You have {MOST} tokens, and may have no more. Revoke one first."})
        secret = ApiToken.issue(user, name=name, expires=min(filter(None, (asked, latest)), default=None))
        return of(user).get(name=name), secret


def revoke(user: User, token_id: int) -> None:
    if not of(user).filter(pk=token_id).delete()[0]:
        raise Http404(f"You have no token {token_id}. It may have been revoked already.")
