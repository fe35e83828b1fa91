"""Uploads, stored by their content."""

import contextlib
import hashlib
from datetime import timedelta
from typing import IO

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from jobs import disk, storage
from jobs.api.refusal import Refusal
from jobs.models import Artifact, Blob


def store(content: IO[bytes]) -> Blob:
    digest = hashlib.sha256()
    content.seek(0)
    while chunk := content.read(1 << 20):
        digest.update(chunk)
    # The row comes first: once it is touched, no sweep takes the file.
    blob = touch(Blob(digest.hexdigest(), content.tell()))
    content.seek(0)
    disk.write_once(blob.path, content)
    return blob


def adopt(artifact: Artifact) -> Blob:
    """A second name for its file, or else a copy, so that it outlives its own job."""
    blob = touch(Blob(artifact.sha256, artifact.size))
    blob.path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # it is there already, in the bucket, or on another file system
        blob.path.hardlink_to(storage.local(str(artifact.file)))
    try:
        if not blob.path.exists():
            with storage.read(str(artifact.file)) as content:
                disk.write_once(blob.path, content)
    except FileNotFoundError:
        raise Refusal(409, f"“{artifact.name}” is no longer here. Choose another to start from.") from None
    except storage.Unavailable as error:
        raise Refusal(503, f"{error.strerror}, so no job can start from “{artifact.name}”. Try again later.") from None
    return blob


def touch(blob: Blob) -> Blob:
    defaults = {"size": blob.size, "touched": timezone.now()}
    return Blob.objects.update_or_create(sha256=blob.sha256, defaults=defaults)[0]


def sweep() -> None:
    """Remove what no job uses, once no open form is likely to."""
    idle = Blob.objects.filter(touched__lt=timezone.now() - timedelta(seconds=settings.KEEP_UPLOADS_SECONDS))
    for sha256 in idle.filter(inputs=None, origin_files=None, projects=None).values_list("pk", flat=True):
        with transaction.atomic():
            if blob := idle.select_for_update().filter(pk=sha256).first():
                path = blob.path
                blob.delete()
                path.unlink(missing_ok=True)
