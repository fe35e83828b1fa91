"""Calls to a portal's API. Whatever goes wrong becomes a Failure."""

import contextlib
import http.client
import json
import re
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar
from urllib.error import URLError
from urllib.parse import urlencode, urljoin, urlsplit

from gpuportal.cli.client import credentials, screen
from gpuportal.cli.client.exits import Busy, Exit, Failure, Outage

Json = dict[str, Any]
Result = TypeVar("Result")

CHUNK_BYTES = 1 << 18
SILENCE_SECONDS = 60.0
# The portal checks an upload, and makes a sweep's jobs, before it answers.
WORK_SECONDS = 600.0
RETRY_SECONDS = 60.0
TURN_SECONDS = 120.0

_CODES = {401: Exit.NOT_ALLOWED, 403: Exit.NOT_ALLOWED, 404: Exit.NOT_FOUND}
_PASSING = (408, 429, 500, 502, 503, 504)


class Portal:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.silence_seconds = SILENCE_SECONDS
        self._token = token
        # It has no handler for redirects, so the token goes nowhere but here.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())
        self._opener.add_handler(urllib.request.UnknownHandler())
        if not credentials.is_local(urlsplit(url).hostname):
            self._opener.add_handler(urllib.request.ProxyHandler())

    @classmethod
    def current(cls) -> Self:
        return cls(*credentials.current())

    def get(self, route: str, **query: object) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self._json(in_turn(lambda: self._open("GET", f"{route}?{urlencode(given)}" if given else route)))

    def post(self, route: str, body: Iterable[bytes] | None = None, headers: Mapping[str, str] | None = None) -> Any:
        """A body that can be read only once is for the caller to send `in_turn`."""
        if isinstance(body, Iterator):
            return self._json(self._open("POST", route, body, headers))
        return self._json(in_turn(lambda: self._open("POST", route, body, headers)))

    def stream(self, route: str) -> Iterator[bytes]:
        return self._chunks(in_turn(lambda: self._open("GET", route)))

    def rest(self, route: str, offset: int, version: str) -> Iterator[bytes]:
        """A file from `offset` on, also where an older portal or a proxy sends it from its start."""
        headers = {"Range": f"bytes={offset}-", "If-Range": f'"{version}"'} if offset else {}
        response = in_turn(lambda: self._open("GET", route, headers=headers))
        surplus = 0 if response.status == 206 else offset
        for chunk in self._chunks(response):
            if len(chunk) > surplus:
                yield chunk[surplus:]
            surplus = max(0, surplus - len(chunk))

    def _open(
        self, method: str, route: str, body: Iterable[bytes] | None = None, headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPResponse:
        sent = {"Authorization": f"Bearer {self._token}", "User-Agent": "gpuportal", **(headers or {})}
        request = urllib.request.Request(f"{self.url}/api/v1/{route}", body, sent, method=method)
        with self._outages():
            seconds = self.silence_seconds if method == "GET" else WORK_SECONDS
            response: http.client.HTTPResponse = self._opener.open(request, timeout=seconds)
        if response.status >= 300:
            with response:
                raise self._refusal(response)
        return response

    def _chunks(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        with response, self._outages():
            while chunk := response.read1(CHUNK_BYTES):
                yield chunk
            if response.length:  # http.client takes an early end for a proper one
                raise ConnectionResetError("its answer was cut off")

    def _json(self, response: http.client.HTTPResponse) -> Any:
        try:
            return json.loads(b"".join(self._chunks(response)))
        except ValueError:
            raise self._stranger("with something other than JSON") from None

    def _refusal(self, response: http.client.HTTPResponse) -> Failure:
        status = response.status
        if status < 400:
            there = urljoin(self.url, response.headers.get("Location", "")).partition("?")[0]
            advice = "A token never follows a redirect. If the portal has moved, log in at its new address."
            return Failure(Exit.UNAVAILABLE, f"{self.url} redirects to {screen.plain(there)}. {advice}")
        if status in _PASSING:
            said = f"{self.url} answers “{status} {screen.plain(response.reason)}”."
            with contextlib.suppress(OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
                said += f" {screen.plain(json.loads(response.read(1 << 12))['detail'])}"
            wait = response.headers.get("Retry-After", "").strip()
            return Busy(said, max(1, int(wait))) if status == 429 and re.fullmatch("[0-9]{1,9}", wait) else Outage(said)
        try:
            with self._outages():
                body = json.loads(response.read(1 << 20))
            detail, errors = str(body["detail"]), dict(body["errors"])
        except (ValueError, LookupError, TypeError):
            if status == 413:
                return Failure(Exit.REFUSED, f"A proxy before {self.url} takes no upload this large. Tell the staff.")
            return self._stranger(f"“{status} {screen.plain(response.reason)}”")
        if status == 401:
            detail = detail if "expired" in detail else "The portal does not know this token. It may be revoked."
            detail += f" Get one at {self.url}/tokens, and run “gpuportal login” or set GPUPORTAL_TOKEN."
        return Failure(_CODES.get(status, Exit.REFUSED if status < 500 else Exit.UNAVAILABLE), detail, errors)

    def _stranger(self, how: str) -> Failure:
        return Failure(Exit.UNAVAILABLE, f"{self.url} answers {how}. Check that it is the portal's address.")

    @contextlib.contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                advice = "If your site has its own authority, set SSL_CERT_FILE to its certificate."
                raise Failure(
                    Exit.UNAVAILABLE, f"{self.url} is not trusted: {cause.verify_message}. {advice}"
                ) from None
            why = screen.plain(getattr(cause, "strerror", None) or cause).rstrip(".")
            raise Outage(f"{self.url} cannot be reached: {why}.") from None


def in_turn(attempt: Callable[[], Result]) -> Result:
    """Repeats it when the portal's rate limit says to, for up to TURN_SECONDS."""
    waited = 0.0
    while True:
        try:
            return attempt()
        except Busy as busy:
            if waited + busy.seconds > TURN_SECONDS:
                raise Failure(Exit.UNAVAILABLE, f"{busy} Run this again in {busy.seconds:.0f} s.") from None
            if not waited:
                screen.tell(f"The portal limits its requests. Waiting {busy.seconds:.0f} s.")
            time.sleep(busy.seconds)
            waited += busy.seconds


def patiently(attempt: Callable[[], Result], seconds: float = RETRY_SECONDS, most_tries: int | None = None) -> Result:
    """Repeats it through an outage of up to `seconds`. It must be safe to repeat."""
    began, tries = None, 0
    while True:
        try:
            result = attempt()
        except Outage as outage:
            tries += 1
            began = began or time.monotonic()
            left = began + seconds - time.monotonic()
            if left <= 0 or tries == most_tries:
                raise
            if tries == 1:
                screen.tell(f"{outage} Trying again.")
            time.sleep(min(0.1 * 2 ** min(tries, 6), 5, left))
        else:
            return result
