"""The files of one form: those just uploaded, and those kept from before."""

import contextlib
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.utils.datastructures import MultiValueDict

from gpuportal.schedulers import repositories
from jobs.intake import code, git, receiving, uploads
from jobs.intake.uploads import TOO_LARGE, Upload


class Attachments:
    """`script` and `files` hold all that arrived, faulty or not, so that a refusal can keep it.

    After `check`, `code` is what there is to run, or None if there is no usable script or repository.
    `git_url` is what may be shown of the repository's address.
    """

    def __init__(
        self, user_id: int, data: MultiValueDict[str, str], files: MultiValueDict[str, UploadedFile[Any]]
    ) -> None:
        self._user_id = user_id
        self.errors: list[tuple[str, ValidationError]] = []
        self.code: code.Code | None = None
        self._entry = data.get("entry") or ""
        self.git_url = repositories.without_credentials(data.get("git_url") or "")
        self._repository: git.Repository | None = None
        with self._noting_faults():
            self._repository = git.read(data)
        new_scripts = self._received("script", files)
        if len(new_scripts) > 1:
            self._refuse("script", "A job has one script. Send the others as “files”.")
        if new_scripts and self.git_url:
            self._refuse("git_url", "A job has a script or a repository. Clear the repository to run the script.")
        # A form cannot let go of its kept script, so naming a repository does.
        found = new_scripts if "script" in files or self._repository else self._kept("script", data)
        self.script = found[0] if found else None

        # A new file replaces a kept one of its name.
        new = self._received("files", files)
        replaced = {upload.name for upload in new}
        self.files = [upload for upload in self._kept("files", data) if upload.name not in replaced] + new

    def check(self, script_needed: bool) -> None:
        if script_needed and not (self.script or self.git_url or any(field == "script" for field, _ in self.errors)):
            self._refuse("script", "Choose the Python or shell script to run, or a notebook, folder or archive.")

        seen = {self.script.name: self.script} if self.script else {}
        for upload in self.files:
            first = seen.setdefault(upload.name, upload)
            # Selecting all of a folder's files as more files takes the script along, which is no mistake.
            if first is not upload and (first.size != upload.size or first.read() != upload.read()):
                self._refuse("files", f"Two different files are named “{upload.name}”. Rename or remove one.")

        if len(seen) > settings.MAX_UPLOAD_FILES:
            self._refuse("files", receiving.too_many_files(), TOO_LARGE)
        elif sum(upload.size for upload in seen.values()) > settings.MAX_UPLOAD_BYTES:
            self._refuse("files", receiving.too_large(max(seen.values(), key=lambda file: file.size).name), TOO_LARGE)
        more = [upload for upload in seen.values() if upload is not self.script]
        with self._noting_faults():
            if self._repository:
                self.code = code.of_repository(self._repository, more)
            elif self.script:
                self.code = code.assemble(self.script, more, self._entry)

    def _received(self, field: str, files: MultiValueDict[str, UploadedFile[Any]]) -> list[Upload]:
        found = []
        for file in files.getlist(field):
            with self._noting_faults(), uploads.faults_of(field):
                found.append(Upload.received(file))
        return found

    def _kept(self, field: str, data: MultiValueDict[str, str]) -> list[Upload]:
        found = []
        for ticket in data.getlist(f"kept_{field}"):
            with self._noting_faults(), uploads.faults_of(field):
                found.append(uploads.redeem(ticket, self._user_id))
        return found

    @contextlib.contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except ValidationError as faults:
            for field, (error, *_) in faults.error_dict.items():
                self._refuse(field, str(error.message), error.code)

    def _refuse(self, field: str, message: str, code: str | None = None) -> None:
        if all(error.message != message for _, error in self.errors):
            self.errors.append((field, ValidationError(message, code)))
