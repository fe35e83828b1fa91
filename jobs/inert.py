"""The headers that keep a browser from running what a user or a cluster wrote."""

from typing import TypeVar

from django.http import HttpResponseBase
from django.utils.http import content_disposition_header

Response = TypeVar("Response", bound=HttpResponseBase)

POLICY = "sandbox; default-src 'none'; frame-ancestors 'none'"
LONGEST_NAME_BYTES = 200


def text(response: Response) -> Response:
    """For plain text, which a browser may show."""
    response["Content-Security-Policy"] = POLICY
    response["X-Content-Type-Options"] = "nosniff"
    response["Cross-Origin-Resource-Policy"] = "same-origin"
    return response


def attachment(response: Response, name: str) -> Response:
    response["Content-Disposition"] = content_disposition_header(True, _file_name(name)) or "attachment"
    return text(response)


def _file_name(path: str) -> str:
    """One that any system can save, with no sign that hides or reverses a part of it."""
    name = path.rpartition("/")[2]
    name = "".join(letter if letter.isprintable() and letter not in '"\\:*?<>|' else "_" for letter in name)
    return name.encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore").strip().rstrip(".") or "download"
