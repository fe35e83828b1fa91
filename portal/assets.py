"""Scripts and styles, under an address that changes with any of them, so that a browser need never ask for one twice.

The version is a folder and not a query, so that it carries over to what a script imports.
"""

import functools
import hashlib
import re
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.http import HttpRequest
from whitenoise.middleware import WhiteNoiseMiddleware

_VERSIONED = re.compile(r"/static/v([0-9a-f]{12})/(.+)")


@functools.cache
def version() -> str:
    """Of their contents, so that replicas agree."""
    files = {(name, storage.path(name)) for finder in finders.get_finders() for name, storage in finder.list([])}
    digests = sorted((name, hashlib.sha256(Path(path).read_bytes()).digest()) for name, path in files)
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:12]


class Storage(StaticFilesStorage):
    def url(self, name: str | None) -> str:
        return super().url(f"v{version()}/{name}")


class Middleware(WhiteNoiseMiddleware):  # type: ignore[misc]
    """A page from before an upgrade gets today's file, but not to keep."""

    def __call__(self, request: HttpRequest) -> Any:
        asked = _VERSIONED.fullmatch(request.path_info)
        find = self.find_file if self.autorefresh else self.files.get
        if not (asked and (file := find(f"{settings.STATIC_URL}{asked[2]}"))):
            return super().__call__(request)
        response = self.serve(file, request)
        if asked[1] == version():
            response["Cache-Control"] = "max-age=31536000, public, immutable"
        return response
