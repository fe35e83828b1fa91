"""What a log has said so far: the last line of each kind, and how much training followed it."""

import re
from dataclasses import dataclass, field
from typing import Any

from gpuportal.doctor.causes import details, matching
from gpuportal.doctor.causes.matching import Hit, Meaning
from gpuportal.doctor.causes.rule import Role, Rule
from gpuportal.doctor.causes.rules import BY_NAME
from gpuportal.doctor.causes.voice import Voice

ENOUGH = 30  # progress after a line, beyond which more proves nothing and is not looked for
MOST_SIGHTINGS = 32
EVIDENCE_CHARACTERS = 400
NEEDS_LINES, UNLESS_LINES, REASON_LINES, TRACEBACK_LINES = 80, 12, 4, 400
OFTEN_CAUGHT = ("missing-module", "missing-input", "no-internet", "corrupt-checkpoint")

_LASTING = (Role.VERDICT, Role.SETUP, Role.FALLBACK)
_PLAIN = BY_NAME["exception"]
_BUG = re.compile(rb"(?:Name|Type|Attribute|Key|Index|UnboundLocal|ZeroDivision)Error")
_REASON_ALONE = re.compile(rb"(?:The j|J)ob (?:has )?(?:exceeded|used more|ran for more)|Transfer input")
_POLICY = re.compile(rb"(?i)Error from \S*slot|\bon hold\b|Hold_?Reason|PERIODIC_?(?:HOLD|REMOVE)|\bjob (?:was )?held")


@dataclass(slots=True)
class Sighting:
    """`at` counts lines, and `progress` is the ledger's count at that line."""

    rule: Rule
    voice: Voice
    at: int
    progress: int
    line: bytes = b""
    start: int = 0
    evidence: str = ""
    details: dict[str, str] = field(default_factory=dict)

    def digest(self) -> "Sighting":
        """Put off until it is asked for, since most sightings are soon replaced."""
        if self.line:
            text = matching.text_of(self.line)
            self.evidence, self.details, self.line = _cut(text, self.start), details.of(self.rule.cause, text), b""
        return self


class Ledger:
    def __init__(self, state: dict[str, Any]) -> None:
        self.lines: int = state.get("lines", 0)
        self.progress: int = state.get("progress", 0)
        self.wanted: int = state.get("wanted", 0)
        self.marks: dict[str, int] = dict(state.get("marks", {}))
        self._raised: tuple[int, str] = tuple(state.get("raised", (0, "")))  # the last exception's line and cause
        self._sightings = {
            (name, voice): Sighting(BY_NAME[name], Voice(voice), at, progress, evidence=evidence, details=dict(facts))
            for name, voice, at, progress, evidence, facts in state.get("sightings", ())
            if name in BY_NAME
        }

    def state(self) -> dict[str, Any]:
        return {
            "lines": self.lines,
            "progress": self.progress,
            "wanted": self.wanted,
            "marks": dict(self.marks),
            "raised": list(self._raised),
            "sightings": [
                [seen.rule.name, seen.voice.value, seen.at, seen.progress, seen.evidence, dict(seen.details)]
                for seen in self.sightings()
            ],
        }

    def sightings(self) -> list[Sighting]:
        """In the order of the log."""
        return [seen.digest() for seen in self._sightings.values()]

    def mark(self, name: str) -> int:
        """The last line with this mark, or 0."""
        return self.marks.get(name, 0)

    def note(self, at: int, line: bytes, meaning: Meaning) -> None:
        progress, marks, hits = meaning
        if progress and self.wanted:
            self.progress += progress
            self.wanted = max(0, self.wanted - progress)
        for name in marks:
            self.marks[name] = at
        for hit in hits:
            rule = hit.rule
            if hit.exception:
                self._note_exception(hit, at, line)
            elif self._is_policy(at, line) if hit.reason else self._fits(rule, at):
                self._keep(rule, hit, at, line)

    def _is_policy(self, at: int, line: bytes) -> bool:
        events = [self._sightings.get((name, Voice.SAID)) for name in ("hold", "eviction")]
        if any(event and at - event.at <= REASON_LINES for event in events):
            return True
        return bool(_POLICY.search(line) or (at == 1 and _REASON_ALONE.match(line)))

    def _note_exception(self, hit: Hit, at: int, line: bytes) -> None:
        rule = hit.rule if self._fits(hit.rule, at) else BY_NAME.get(hit.rule.otherwise, _PLAIN)
        before, cause = self._raised
        since = max(before, at - TRACEBACK_LINES, 0)
        self._raised = at, rule.cause
        if self.mark("ignored") > since:
            return
        # An exception that only passes on the one before must not hide it. A slip in the handler is a bug of its own.
        slipped = cause in OFTEN_CAUGHT and _BUG.search(line)
        if not rule.cause and (self.mark("secondary") > since or (self.mark("handling") > since and not slipped)):
            self._raised = at, cause
            return
        self._keep(rule, hit, at, line)

    def _fits(self, rule: Rule, at: int) -> bool:
        if rule.needs and self.mark(rule.needs) <= max(0, at - NEEDS_LINES):
            return False
        return not rule.unless or self.mark(rule.unless) <= max(0, at - UNLESS_LINES)

    def _keep(self, rule: Rule, hit: Hit, at: int, line: bytes) -> None:
        self.wanted = ENOUGH
        key = rule.name, hit.voice
        if seen := self._sightings.pop(key, None):
            seen.at, seen.progress, seen.line, seen.start = at, self.progress, line, hit.start
        elif len(self._sightings) >= MOST_SIGHTINGS:
            oldest = min(self._sightings, key=lambda each: self._sightings[each].rule.role in _LASTING)
            del self._sightings[oldest]
        self._sightings[key] = seen or Sighting(rule, hit.voice, at, self.progress, line, hit.start)


def _cut(text: str, start: int) -> str:
    if len(text) <= EVIDENCE_CHARACTERS:
        return text.strip()
    begin = max(0, min(start - EVIDENCE_CHARACTERS // 3, len(text) - EVIDENCE_CHARACTERS))
    end = begin + EVIDENCE_CHARACTERS
    return ("…" if begin else "") + text[begin:end].strip() + ("…" if end < len(text) else "")
