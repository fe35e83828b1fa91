"""Stream a file, or the one range of it that a request asks for."""

import re
from collections.abc import Iterator
from typing import IO

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.utils.cache import get_conditional_response

from jobs.api.refusal import Refusal

PIECE_BYTES = 256 << 10
_RANGE = re.compile(r"bytes=\s*([0-9]{0,30})-([0-9]{0,30})\s*", re.IGNORECASE)


class _Pieces:
    """Unlike a generator's, its `close` works though it was never begun."""

    def __init__(self, content: IO[bytes], span: range) -> None:
        self._content, self._span = content, span
        self.close = content.close

    def __iter__(self) -> Iterator[bytes]:
        self._content.seek(self._span.start)
        left = len(self._span)
        while left:
            if not (piece := self._content.read(min(left, PIECE_BYTES))):
                raise OSError(f"A stored file ends {left:,} bytes early.")  # the client must not wait for them
            left -= len(piece)
            yield piece


def respond(request: HttpRequest, content: IO[bytes], whole: range, version: str, media: str) -> HttpResponseBase:
    """`whole` is the part of `content` that is served. `version` changes whenever that does. It closes the file."""
    etag = f'"{version}"'
    response: HttpResponseBase | None = get_conditional_response(request, etag=etag)
    if response is None:
        asked = _asked(request, len(whole), etag)
        if asked is not None and not asked:
            response = refusal(request, Refusal(416, f"The range lies outside the file's {len(whole):,} bytes."))
            response["Content-Range"] = f"bytes */{len(whole)}"
        else:
            span = whole if asked is None else whole[asked.start : asked.stop]
            pieces = _Pieces(content, span[:0] if request.method == "HEAD" else span)
            response = StreamingHttpResponse(pieces, content_type=media, status=200 if asked is None else 206)
            response["Content-Length"] = len(span)
            if asked:
                response["Content-Range"] = f"bytes {asked.start}-{asked.stop - 1}/{len(whole)}"
    if not response.streaming:
        content.close()
    response["ETag"], response["Accept-Ranges"] = etag, "bytes"
    # A proxy that compressed it would shift the bytes that a range counts.
    response["Cache-Control"] = "private, no-cache, no-transform"
    return response


def refusal(request: HttpRequest, error: Refusal) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": str(error), "errors": error.errors}, status=error.status)
    return HttpResponse(str(error), content_type="text/plain; charset=utf-8", status=error.status)


def _asked(request: HttpRequest, size: int, etag: str) -> range | None:
    """Empty if it cannot be met. None for the whole, which HTTP allows for several ranges or a malformed one."""
    found = _RANGE.fullmatch(request.headers.get("Range", ""))
    if not found or request.method != "GET" or request.headers.get("If-Range", etag).strip() != etag:
        return None
    first, last = found.groups()
    if first:
        return None if last and int(last) < int(first) else range(size)[int(first) : int(last) + 1 if last else size]
    if not last or (size == 0 and int(last)):
        return None
    return range(max(0, size - int(last)), size)
