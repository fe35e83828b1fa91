"""A user's file, whether it has just arrived or was kept from before."""

import contextlib
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from django.core import signing
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile

from jobs import blobs
from jobs.intake.receiving import Discarded
from jobs.models import Blob

TOO_LARGE = "too_large"


@dataclass(frozen=True)
class Upload:
    name: str
    size: int
    content: Blob | IO[bytes]

    @classmethod
    def of(cls, name: str, data: bytes) -> "Upload":
        return cls(name, len(data), io.BytesIO(data))

    @classmethod
    def received(cls, file: UploadedFile[Any]) -> "Upload":
        if isinstance(file, Discarded):
            raise ValidationError(file.why, TOO_LARGE)
        # Browsers send a quote as %22. macOS may send an accent as a second character, which no script would type.
        name = unicodedata.normalize("NFC", str(file.name).replace("%22", '"'))
        if len(name.encode()) > 255:
            raise ValidationError(f"The name “{name[:40]}…” is longer than the 255 bytes that a cluster allows.")
        assert file.file is not None
        return cls(name, file.size or 0, file.file)

    def read(self) -> bytes:
        if isinstance(self.content, Blob):
            return self.content.path.read_bytes()
        self.content.seek(0)
        return self.content.read()

    def store(self) -> Blob:
        return blobs.touch(self.content) if isinstance(self.content, Blob) else blobs.store(self.content)


@dataclass(frozen=True)
class Kept:
    """A stored upload, as a form carries it. The ticket is signed, so knowing a hash does not get one a file."""

    name: str
    size: int
    ticket: str


def keep(upload: Upload, user_id: int) -> Kept:
    return Kept(upload.name, upload.size, signing.dumps([upload.name, upload.store().sha256], salt=_salt(user_id)))


def redeem(ticket: str, user_id: int) -> Upload:
    try:
        name, sha256 = signing.loads(ticket, salt=_salt(user_id))
    except signing.BadSignature:
        raise ValidationError("A file from an earlier form is not yours to use. Upload it again.") from None
    if (blob := Blob.objects.filter(pk=sha256).first()) is None:
        raise ValidationError(f"“{name}” is no longer stored. Upload it again.")
    return Upload(name, blob.size, blob)


@contextlib.contextmanager
def faults_of(field: str) -> Iterator[None]:
    """Lays a ValidationError to this field of the form, unless it names one."""
    try:
        yield
    except ValidationError as error:
        raise (error if hasattr(error, "error_dict") else ValidationError({field: error})) from None


def _salt(user_id: int) -> str:
    return f"kept upload of {user_id}"
