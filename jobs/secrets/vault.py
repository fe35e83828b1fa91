"""Set, delete and read a user's secrets. No message here quotes a value, or a name that could be one."""

import contextlib
import re
from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from clusters import sealing
from gpuportal.schedulers.errors import LoginRefused
from jobs.intake import variables
from jobs.models.secrets import Secret

SHORTEST = 4  # masking anything shorter would garble a log, and give the value away
LONGEST = 32000  # Linux passes on 128 KB in one variable
MOST = 100
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_OF_THE_SYSTEM = re.compile(r"PATH|HOME|LD_LIBRARY_PATH|LD_PRELOAD|MPLBACKEND|PYTHON(PATH|HOME|HASHSEED|UNBUFFERED)")


class Unavailable(ValueError):
    """A secret that a job needs is gone, or cannot be decrypted."""


def of(owner_id: int) -> QuerySet[Secret]:
    return Secret.objects.filter(owner=owner_id)


@sensitive_variables()
def put(owner_id: int, name: str, value: str) -> tuple[Secret, bool]:
    """Returns it, and whether it is new. Raises a ValidationError by field."""
    name, value = name.strip(), _tidy(value)
    faults = {"name": name_fault(name), "value": _value_fault(value)}
    if of(owner_id).exclude(name=name if not faults["name"] else "").count() >= MOST:
        faults["name"] = f"You have {MOST} secrets, which is the most. Delete one first."
    if any(faults.values()):
        raise ValidationError({field: fault for field, fault in faults.items() if fault})
    with contextlib.suppress(Unavailable):
        if read(owner_id, [name])[name] == value:  # its jobs then resume as unchanged ones
            return of(owner_id).get(name=name), False
    fields = {"sealed": sealing.seal(value), "changed": timezone.now()}
    return Secret.objects.update_or_create(owner_id=owner_id, name=name, defaults=fields)


def delete(owner_id: int, name: str) -> None:
    if name_fault(name) or not of(owner_id).filter(name=name).delete()[0]:
        raise Http404("You have no secret of that name.")


@sensitive_variables()
def read(owner_id: int, names: Collection[str]) -> dict[str, str]:
    sealed = dict(of(owner_id).filter(name__in=names).values_list("name", "sealed"))
    values = {}
    for name in names:
        if name not in sealed:
            raise Unavailable(f"The secret {name} has been deleted. Set it again under Secrets, or go on without it.")
        try:
            values[name] = sealing.unseal(sealed[name])
        except LoginRefused:
            raise Unavailable(
                f"The secret {name} cannot be decrypted, because the portal's own secret key has changed. "
                "Set it again under Secrets."
            ) from None
    return values


def name_fault(name: str) -> str:
    if not _NAME.fullmatch(name):
        return "Name it as an environment variable, such as HF_TOKEN: up to 100 letters, digits and _, no digit first."
    if why := "the job needs it as it is" if _OF_THE_SYSTEM.fullmatch(name) else variables.why_refused(name):
        return f"Choose another name, since {why}."
    return ""


def _tidy(value: str) -> str:
    """A token is spoiled by the newline that a paste brings along, but ssh refuses a key without its last one."""
    text = re.sub(r"\r\n?", "\n", value).lstrip("\ufeff")
    core = text.strip()
    return f"{core}\n" if "\n" in core and "\n" in text[len(text.rstrip()) :] else core


def _value_fault(value: str) -> str:
    if not value:
        return "Give the secret's value."
    if re.search("[\0\ufffd\ud800-\udfff]", value):
        return "The value must be UTF-8 text with no null character. Encode other data in Base64."
    if len(value) < SHORTEST:
        return f"A value of under {SHORTEST} characters cannot be masked in a log. Make it a plain variable."
    return f"The value can have at most {LONGEST:,} characters." if len(value) > LONGEST else ""
