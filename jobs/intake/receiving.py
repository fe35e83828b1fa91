"""Take uploads off the wire, within the limits."""

from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.core.files.uploadhandler import TemporaryFileUploadHandler

from jobs import units


class Discarded(SimpleUploadedFile):
    """Stands in for a file that was past a limit, so that the rest of the form still arrives."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(name, b"")
        self.why = why


class LimitedUploadHandler(TemporaryFileUploadHandler):
    files = 0
    kept_bytes = 0
    received = 0
    why_not = ""

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        self.files += 1
        self.received = 0
        self.why_not = too_many_files() if self.files > settings.MAX_UPLOAD_FILES else ""

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.received += len(raw_data)
        if self.field_name == "script" and self.received > settings.MAX_SCRIPT_BYTES:
            self.why_not = (
                f"“{self.file_name}” is too large: a script may have {units.size(settings.MAX_SCRIPT_BYTES)}. "
                "Upload data as more files."
            )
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


def too_many_files() -> str:
    return f"Too many files: a job may have {settings.MAX_UPLOAD_FILES}. Pack the small ones into one archive."


def too_large(name: str) -> str:
    return (
        f"“{name}” is too large: a job's files may have {units.size(settings.MAX_UPLOAD_BYTES)} in all. "
        "Put large data on the cluster, and pass its path as an argument."
    )
