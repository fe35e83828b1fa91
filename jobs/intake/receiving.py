"""Take uploads off the wire, within the limits."""

from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.core.files.uploadhandler import TemporaryFileUploadHandler

from jobs import units

ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz")
NOTEBOOK_FACTOR = 10  # it holds its pictures
FORM_BYTES = 4 << 20  # for the text fields, of which Django takes 2.5 MB, and the parts' headers


class Discarded(SimpleUploadedFile):
    """Stands in for a file that was past a limit, so that the rest of the form still arrives."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(name, b"")
        self.why = why


class LimitedUploadHandler(TemporaryFileUploadHandler):
    files = 0
    kept_bytes = 0
    received = 0
    most_as_script = 0
    why_not = ""

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        self.files += 1
        self.received = 0
        self.most_as_script = most_bytes(str(self.file_name))
        self.why_not = too_many_files() if self.files > settings.MAX_UPLOAD_FILES else ""

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.received += len(raw_data)
        if self.field_name == "script" and self.received > self.most_as_script:
            self.why_not = script_too_large(str(self.file_name))
        elif self.kept_bytes + self.received > settings.MAX_UPLOAD_BYTES:
            self.why_not = too_large(str(self.file_name))
        if not self.why_not:
            super().receive_data_chunk(raw_data, start)

    def file_complete(self, file_size: int) -> UploadedFile[Any] | None:
        if self.why_not:
            self.file.close()
            return Discarded("discarded", self.why_not)
        self.kept_bytes += file_size
        return super().file_complete(file_size)


def most_body_bytes(is_page: bool) -> int:
    """A longer request is refused unread. A page's is read for longer, since its form then comes back filled in."""
    return int(settings.MAX_UPLOAD_BYTES) * (2 if is_page else 1) + FORM_BYTES


def body_too_large(length: int) -> str:
    return f"This upload of {units.size(length)} is too large: {_upload_limit()}"


def most_bytes(name: str) -> int:
    """For an upload in the script's field."""
    return _limit(name)[0]


def script_too_large(name: str) -> str:
    return _limit(name)[1]


def _limit(name: str) -> tuple[int, str]:
    """The most bytes, and what to say of a file that has more."""
    if name.lower().endswith(ARCHIVE_SUFFIXES):
        return int(settings.MAX_UPLOAD_BYTES), too_large(name)
    most, kind, remedy = int(settings.MAX_SCRIPT_BYTES), "script", "Upload data as more files"
    if name.lower().endswith(".ipynb"):
        most, kind, remedy = most * NOTEBOOK_FACTOR, "notebook", "Clear its outputs"
    return most, f"“{name}” is too large: a {kind} may have {units.size(most)}. {remedy}."


def too_many_files() -> str:
    return f"Too many files: a job may have {settings.MAX_UPLOAD_FILES}. Upload the project as a folder or an archive."


def too_large(name: str) -> str:
    return f"“{name}” is too large: {_upload_limit()}"


def _upload_limit() -> str:
    return f"a job's files may have {units.size(settings.MAX_UPLOAD_BYTES)} in all. Add large data under Datasets."
