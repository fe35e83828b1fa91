"""What is said, whichever way it travels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

LONGEST_PARAGRAPH = 1500
TEST = "test"
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Message:
    """`headline` and `path` are the portal's own words. All else may hold a user's, a script's or a scheduler's."""

    type: str
    headline: str
    name: str
    paragraphs: Sequence[str]
    path: str
    data: Mapping[str, Any] = field(default_factory=dict)

    @property
    def subject(self) -> str:
        return f"{self.headline}: {self.name}" if self.name else self.headline

    @property
    def url(self) -> str:
        return link(self.path)

    def to_json(self) -> dict[str, Any]:
        paragraphs = [plain(text, LONGEST_PARAGRAPH) for text in self.paragraphs if text.strip()]
        return {**vars(self), "name": line(self.name, 120), "paragraphs": paragraphs}


def link(path: str) -> str:
    return f"{settings.PUBLIC_URL}{path}"


def plain(text: str, longest: int) -> str:
    text = _CONTROLS.sub(" ", text.replace("\r\n", "\n")).strip()
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def line(text: str, longest: int) -> str:
    return " ".join(plain(text, longest).split())
