"""Find what one line says. The answer depends on the line alone, so it can be remembered."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from gpuportal.doctor import terminal
from gpuportal.doctor.causes import voice
from gpuportal.doctor.causes.rule import Role, Rule, Wording
from gpuportal.doctor.causes.rules import BY_NAME, RULES
from gpuportal.doctor.causes.voice import Voice

MOST_LEADS = 8  # with more, it is as quick to look at every shape
TABLE_ROW_BYTES = 4  # the least that is left of a row of numbers
_WORDINGS = [Wording(rule, line.strip()) for rule in RULES for line in rule.wordings.splitlines() if line.strip()]
_EXCEPTION = re.compile(rb"[a-z]error\b|exception\b")
_ASIDE = (Role.MARK, Role.CONTEXT)
_EXCLUDING = frozenset(rule.unless for rule in RULES)
_TRUE_IN_SETTINGS = ("gpu-claim", "torch")
# A word may follow a colour code, an erasure, a cursor move or Keras's "ms/step" with nothing between.
_UNGLUED = {glue + cue: cue for glue in (b"m", b"k", b"a", b"step") for each in _WORDINGS for cue in each.cues}


class Suspicion(NamedTuple):
    """What the words of a line leave possible."""

    wordings: tuple[Wording, ...]
    exception: bool
    progress: bool
    reads_numbers: bool = False


class Hit(NamedTuple):
    rule: Rule
    voice: Voice
    start: int
    exception: bool
    reason: bool


class Meaning(NamedTuple):
    progress: int
    marks: tuple[str, ...]
    hits: tuple[Hit, ...]


def _by_longest_cue() -> dict[bytes, list[int]]:
    index = defaultdict(list)
    for number, wording in enumerate(_WORDINGS):
        # Nearly every line has one of the words of progress.
        index[max(sorted(wording.cues), key=lambda cue: (cue not in voice.PROGRESS_CUES, len(cue)))].append(number)
    return dict(index)


_INDEX = _by_longest_cue()
_LEADS = frozenset(_INDEX) | {glued for glued, cue in _UNGLUED.items() if cue in _INDEX}
_NOTHING = Suspicion((), False, False)
_PROGRESS = Suspicion((), False, True)


def are_dull(shapes: Collection[bytes]) -> bool:
    """None can be a message. Only those are looked at singly that share a word with what all together could say."""
    together = suspect(b" ".join(shapes))
    leads = {max(wording.cues, key=len) for wording in together.wordings}
    if together.exception or len(leads) > MOST_LEADS:
        return False
    return not any(suspect(shape).wordings for lead in leads for shape in shapes if lead in shape)


def is_repeatable(meaning: Meaning) -> bool:
    """Its effect does not depend on how often it came before, or among which other lines of this kind."""
    is_alone = not any(hit.exception or hit.reason or hit.rule.needs for hit in meaning.hits)
    return is_alone and not meaning.progress and _EXCLUDING.isdisjoint(meaning.marks)


def _may_be_exception(shape: bytes) -> bool:
    return (shape.find(b"error") >= 0 or shape.find(b"exception") >= 0) and bool(_EXCEPTION.search(shape))


def suspect(shape: bytes) -> Suspicion:
    found = shape.split()
    progress = not voice.PROGRESS_CUES.isdisjoint(found) if found else len(shape) >= TABLE_ROW_BYTES
    exception = _may_be_exception(shape)
    if not exception and _LEADS.isdisjoint(found):
        return _PROGRESS if progress else _NOTHING
    words = set(found)
    words.update([_UNGLUED[word] for word in _UNGLUED.keys() & words])
    numbers = [number for word in _INDEX.keys() & words for number in _INDEX[word] if _WORDINGS[number].cues <= words]
    wordings = tuple(_WORDINGS[number] for number in sorted(numbers))
    return Suspicion(wordings, exception, progress, any(wording.reads_numbers for wording in wordings))


def text_of(line: bytes) -> str:
    # Keras ends each state of its bar with backspaces, and a message after them would be mixed into the bar.
    return terminal.render(line.replace(b"\x08", b"")).lstrip("\ufeff\ufffd").rstrip()


def read(line: bytes, suspicion: Suspicion) -> Meaning:
    text = text_of(line)
    progress = voice.progress(text) if suspicion.progress else 0
    matches: dict[Rule, int] = {}
    for wording in suspicion.wordings:
        if wording.rule not in matches and (match := wording.pattern.search(text)):
            matches[wording.rule] = match.start() or _first_cue(wording, text)
    exception = (suspicion.exception or bool(matches)) and voice.is_exception(text)
    if exception:
        matches[BY_NAME["exception"]] = 0
    marks = ["keras-progress"] if progress and voice.is_keras_progress(text) else []
    if progress and "{'loss': " in text:  # Hugging Face's Trainer
        marks.append("torch")
    marks += [rule.name for rule in matches if rule.role is Role.CONTEXT]
    if not matches:
        return Meaning(progress, tuple(marks), ())
    if not exception and voice.is_quotation(text) and BY_NAME["carriage-return"] not in matches:
        return Meaning(progress, (*marks, *(rule.name for rule in matches if rule.name in _TRUE_IN_SETTINGS)), ())
    marks += [rule.name for rule in matches if rule.role is Role.MARK and not exception]
    return Meaning(progress, tuple(marks), _hits(text, matches, exception))


def _first_cue(wording: Wording, text: str) -> int:
    """Where the telling part is, for a wording that matches from the start of the line."""
    return max(0, text.lower().find(max(sorted(wording.cues), key=len).decode()))


def _hits(text: str, matches: dict[Rule, int], exception: bool) -> tuple[Hit, ...]:
    told = [rule for rule in matches if rule.role not in _ASIDE]
    told = [rule for rule in told if rule.role is not Role.STOP or not voice.is_coping(text)]
    if BY_NAME["echo"] in told and BY_NAME["input"] in told:
        told.remove(BY_NAME["input"])
    # A policy's reason and a fallback may not count in the end, so they must not hide what else the line says.
    tentative = [rule for rule in told if rule.role in (Role.REASON, Role.FALLBACK)]
    hits = []
    for rule in [*tentative, *[rule for rule in told if rule not in tentative][:1]]:
        spoken = voice.voice(text, matches[rule])
        if rule.firm and spoken is Voice.SAID:
            spoken = Voice.RAISED
        hits.append(Hit(rule, spoken, matches[rule], exception and rule not in tentative, rule.role is Role.REASON))
    return tuple(hits)
