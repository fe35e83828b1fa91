"""The git commit that a job runs, as the form names it and as `Job.git` records it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.datastructures import MultiValueDict

from gpuportal.schedulers import repositories
from gpuportal.schedulers.repositories import Source


@dataclass(frozen=True)
class Repository:
    """`ref` and `entry` are as the user gave them. `commit` is empty until it is known. `secret` names the token."""

    url: str
    ref: str
    commit: str
    secret: str
    entry: str

    @property
    def source(self) -> Source:
        return Source(self.url, self.commit or self.ref)

    def record(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def read(data: MultiValueDict[str, str]) -> Repository | None:
    """Raises a ValidationError that names its field."""
    url, ref, secret, entry = (
        (data.get(name) or "").strip() for name in ("git_url", "git_commit", "git_secret", "entry")
    )
    if not url:
        if ref:
            raise ValidationError({"git_url": "Name the repository that has this commit, or clear the commit."})
        return None
    try:
        url = repositories.tidy_url(url)
    except ValueError as error:
        raise ValidationError({"git_url": str(error)}) from None
    try:
        ref = repositories.tidy_ref(ref)
    except ValueError as error:
        raise ValidationError({"git_commit": str(error)}) from None
    if secret and not Source(url).server:
        raise ValidationError({"git_secret": "A token is sent only to an https address. Give one, or choose no token."})
    return Repository(url, ref, ref if repositories.is_commit(ref) else "", secret, entry)
