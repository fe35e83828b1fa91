"""A multipart body that is read from its files as it is sent, and can be sent again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from gpuportal.cli.client import bars
from gpuportal.cli.client.exits import Exit, Failure
from gpuportal.cli.client.portal import CHUNK_BYTES, Portal, in_turn

_ESCAPES = {'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C"}


@dataclass(frozen=True)
class File:
    field: str
    name: str
    content: IO[bytes]
    size: int


@dataclass(frozen=True)
class Form:
    texts: Sequence[tuple[str, str]]
    files: Sequence[File]

    def post(self, portal: Portal, route: str, key: str = "") -> Any:
        return in_turn(lambda: self._post(portal, route, key))

    def _post(self, portal: Portal, route: str, key: str) -> Any:
        boundary = os.urandom(16).hex()
        parts = list(self._parts(boundary))
        total = sum(part.size if isinstance(part, File) else len(part) for part in parts)
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}", "Content-Length": str(total)}
        with bars.Transfer("Uploading", total) as bar:
            return portal.post(route, _chunks(parts, bar), headers | ({"Idempotency-Key": key} if key else {}))

    def _parts(self, boundary: str) -> Iterator[bytes | File]:
        start = f"--{boundary}\r\nContent-Disposition: form-data; name="
        for name, text in self.texts:
            yield f'{start}"{name}"\r\n\r\n{text}\r\n'.encode()
        for file in self.files:
            name = file.name.translate(str.maketrans(_ESCAPES))
            yield f'{start}"{file.field}"; filename="{name}"\r\n\r\n'.encode(errors="replace")
            yield file
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()


def _chunks(parts: Sequence[bytes | File], bar: bars.Transfer) -> Iterator[bytes]:
    for part in parts:
        for chunk in _read(part) if isinstance(part, File) else [part]:
            yield chunk
            bar.advance(len(chunk))


def _read(file: File) -> Iterator[bytes]:
    left = file.size
    try:
        file.content.seek(0)
        while left and (chunk := file.content.read(min(left, CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk
        changed = left or file.content.read(1)
    except OSError as error:  # it would be taken for the network's
        raise Failure(Exit.LOCAL, f"{file.name} cannot be read: {error.strerror}.") from None
    if changed:
        raise Failure(Exit.LOCAL, f"{file.name} changed while it was being sent. Try again once it is written.")
