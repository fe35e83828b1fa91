"""The Idempotency-Key header: a request that is sent again makes nothing more.

The key is stored in the transaction that makes the job. So a crash leaves both or neither, no key is ever under way,
and no lock is held while an upload is checked. Of two requests at once, the key's unique index undoes the second.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Callable
from typing import TypeVar, cast

from django.db import IntegrityError, models, transaction
from django.http import HttpRequest, HttpResponse

from jobs.api.refusal import Refusal
from jobs.models import IdempotencyKey

HEADER = "Idempotency-Key"
REPLAYED = "Idempotent-Replayed"

Made = TypeVar("Made", bound=models.Model)


class _Taken(Exception):
    pass


def once(
    request: HttpRequest, response: HttpResponse, model: type[Made], make: Callable[[Callable[[Made], None]], Made]
) -> Made:
    """What `make(claim)` makes, or made for this key before. It must call `claim(row)` in the row's transaction."""
    if (key := _key(request)) is None:
        return make(lambda row: None)
    fingerprint = _fingerprint(request)
    keys = IdempotencyKey.objects.filter(owner=request.user.pk, key=key)

    def claim(row: Made) -> None:
        assert transaction.get_connection().in_atomic_block
        try:
            keys.create(owner_id=cast(int, request.user.pk), key=key, fingerprint=fingerprint, made_id=row.pk)
        except IntegrityError:
            raise _Taken from None

    if not keys.exists():
        try:
            return make(claim)
        except (_Taken, Refusal):
            # A refusal, too, may be the doing of a twin that has just used up a quota.
            if not keys.exists():
                raise
    earlier = keys.get()
    if earlier.fingerprint != fingerprint:
        raise Refusal.of_fields({HEADER: ["This key was used for a different request. Send a new key."]})
    if (made := model._default_manager.filter(pk=earlier.made_id).first()) is None:
        name = f"{model._meta.verbose_name} {earlier.made_id}"
        raise Refusal(409, f"This request made {name}, which has been deleted. Send a new key to submit it again.")
    response[REPLAYED] = "true"
    return made


def _key(request: HttpRequest) -> str | None:
    if (text := request.headers.get(HEADER)) is None:
        return None
    key = re.sub(r'^"(.*)"$', r"\1", text.strip())  # some clients send it as a quoted string
    if not re.fullmatch("[ -~]{1,255}", key):
        raise Refusal.of_fields({HEADER: ["Send 1 to 255 printable ASCII characters, such as a UUID."]})
    return key


def _fingerprint(request: HttpRequest) -> str:
    """Neither a multipart body's boundary nor the order of differently named fields counts."""
    fields: object
    if request.content_type == "multipart/form-data":
        fields = dict(request.POST.lists())
    else:
        fields = request.body.hex()
        with contextlib.suppress(ValueError, RecursionError):
            fields = json.loads(request.body or b"{}")
    files: dict[str, list[tuple[str, str]]] = {}
    for name in request.FILES:
        for file in request.FILES.getlist(name):
            digest = hashlib.sha256()
            for chunk in file.chunks():
                digest.update(chunk)
            file.seek(0)
            files.setdefault(name, []).append((str(file.name), digest.hexdigest()))
    return hashlib.sha256(json.dumps([request.path, fields, files], sort_keys=True).encode()).hexdigest()
