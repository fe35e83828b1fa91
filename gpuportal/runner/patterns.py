"""The job's `outputs` patterns, which are read as in .gitignore but say what to take."""

from __future__ import annotations

import fnmatch
from typing import Iterable

from . import names


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._rules = [_Rule(pattern.strip()) for pattern in patterns if pattern.strip(" !")]

    def takes(self, name: str) -> bool:
        return self._verdict(name, default=not any(rule.takes for rule in self._rules))

    def refuses(self, name: str) -> bool:
        """Whether a pattern leaves it out in so many words."""
        return not self._verdict(name, default=True)

    def _verdict(self, name: str, default: bool) -> bool:
        return next((rule.takes for rule in reversed(self._rules) if rule.matches(name)), default)


class _Rule:
    def __init__(self, pattern: str) -> None:
        self.takes = not pattern.startswith("!")
        pattern = pattern if self.takes else pattern[1:]
        self._wants_folder = pattern.endswith("/")
        parts = [part.replace("[^", "[!") for part in pattern.split("/") if part not in ("", ".")]
        is_anchored = "/" in pattern.rstrip("/")
        self._parts = (parts if is_anchored else ["**", *parts]) if parts else ["**"]

    def matches(self, name: str) -> bool:
        candidates = names.parents(name) + ([] if self._wants_folder else [name])
        return self._parts == ["**"] or any(_match(self._parts, candidate.split("/")) for candidate in candidates)


def _match(pattern: list[str], parts: list[str]) -> bool:
    reached = {0}  # how many parts the pattern so far can cover
    for index, wanted in enumerate(pattern):
        if wanted != "**":
            reached = {at + 1 for at in reached if at < len(parts) and fnmatch.fnmatchcase(parts[at], wanted)}
        elif reached:
            is_last = index == len(pattern) - 1  # `logs/**` is what lies inside logs
            reached = set(range(min(reached) + is_last, len(parts) + 1))
    return len(parts) in reached
