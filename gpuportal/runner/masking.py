"""Replace secrets in output, as they are and as shells, Python, JSON and addresses spell them."""

from __future__ import annotations

import json
import re
from typing import Iterator, Mapping
from urllib.parse import quote, quote_plus

SHORTEST_LINE = 8  # of a value with several. Shorter ones, such as a lone brace, are found in any log
MOST_SHOWN_EARLY = 2


class Mask:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._labels = {
            spelling.encode(): f"[secret {name}]".encode()
            for name, value in secrets.items()
            for part in _parts(value)
            for spelling in _spellings(part)
        }
        longest_first = sorted(self._labels, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first)) or b"(?!)")

    def __bool__(self) -> bool:
        return bool(self._labels)

    def over(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda found: self._labels[found[0]], data) if self else data

    def over_text(self, text: str) -> str:
        return self.over(text.encode("utf-8", "surrogatepass")).decode("utf-8", "surrogatepass")

    def find(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        return ((*found.span(), self._labels[found[0]]) for found in self._pattern.finditer(data))

    def unfinished(self, data: bytes, start: int) -> int:
        """From where on the data may be the beginning of a secret. Its length if nowhere."""
        earliest = len(data)
        for spelling in self._labels:
            at = data.find(spelling[:1], max(start, len(data) - len(spelling) + 1), earliest)
            while at >= 0 and not spelling.startswith(data[at:]):
                at = data.find(spelling[:1], at + 1, earliest)
            earliest = at if at >= 0 else earliest
        return earliest


class Filter:
    """Masks a stream, however it is cut. It holds back only an end that may be the beginning of a secret."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._held = b""
        self._shown = 0  # how much of that has been let out already

    def feed(self, piece: bytes) -> bytes:
        if not self._mask:
            return piece
        data, done, out = self._held + piece, self._shown, []
        doubtful = self._mask.unfinished(data, 0)
        for start, end, label in self._mask.find(data):
            if start >= doubtful:
                break
            out += [data[done:start], label]
            done = end
            if end > doubtful:
                doubtful = self._mask.unfinished(data, end)
        self._held, self._shown = data[doubtful:], max(0, done - doubtful)
        return b"".join([*out, data[done:doubtful]])

    def pause(self) -> bytes:
        """Nothing has come for a while. A progress bar often ends in a letter that a secret begins with."""
        if len(self._held) > MOST_SHOWN_EARLY:
            return b""
        rest, self._shown = self._held[self._shown :], len(self._held)
        return rest

    def end(self) -> bytes:
        """A script can be killed in the middle of a secret."""
        held, shown = self._held, self._shown
        self._held, self._shown = b"", 0
        is_telling = len(held) >= SHORTEST_LINE or self._mask.over(held) != held
        return b"[secret]" if is_telling else held[shown:]


def _parts(value: str) -> set[str]:
    """Lines count singly, since a logger may put something between them. A key inside JSON has them escaped."""
    lines = (line.strip() for line in re.split(r"\n|\\n", value))
    return {value.strip(), *(line for line in lines if len(line) >= SHORTEST_LINE)} - {""}


def _spellings(text: str) -> set[str]:
    escaped = re.sub(r"([\\'])", r"\\\1", text)  # by Python, and by bash between $' and '
    return {
        text,
        escaped,
        re.sub(r"[^\0-\x7f]", lambda sign: "".join(f"\\{byte:o}" for byte in sign[0].encode()), escaped),
        text.replace("'", "'\\''"),  # bash's set -x
        re.sub(r'([\\"$`])', r"\\\1", text),  # bash's export -p
        repr(text)[1:-1],
        repr(text.encode())[2:-1],
        json.dumps(text)[1:-1],
        json.dumps(text, ensure_ascii=False)[1:-1],
        quote(text),
        quote(text, safe=""),
        quote_plus(text),
    }
