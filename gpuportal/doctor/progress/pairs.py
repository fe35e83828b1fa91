"""Finds names with their values, and sorts them into metrics and durations."""

import re

from gpuportal.doctor.progress import names
from gpuportal.doctor.progress.sheet import DURATION, NUMBER, Sheet, Span, pattern

MOST_PAIRS = 100

_PAIR = pattern(
    r"(?<![\w@/.-])(?P<name>[a-z](?:[\w@/.-]|'s){0,63}+(?: ?\([a-z0]{1,10}\))?)(?: \([a-z0 ]{1,24}\))?[\"']?"
    r"(?:[ \t]{0,40}+(?P<sign>=>|[:=]|->|- |is:? |was |of )[ \t]{0,40}+|[ \t]{1,40}+)"
    r"[\"'[]?(?:(?:tf\.)?tensor\(\[?|np\.float00\(|(?:device)?array\(\[?)?"
    rf"(?:(?P<duration>{DURATION})(?!=|\([a-z])|(?P<value>{NUMBER}|[-+]?(?:nan|inf(?:inity)?)))"
    r"(?:(?<=[nf])\.0)?(?!\w|[.:-]0)"  # Lightning's bar pads a NaN to "nan.0"
)
_WORDS_BEFORE = pattern(r"(?<![\w@/.-])(?:[a-z](?:[\w@/-]|'s){0,23}+ ){1,3}$")
_FILLERS = names.vocabulary(
    "a an the and or with at on to is was are of in for after by from has info debug done finished completed complete "
    "end ended summary results result stats metrics s took"
)
_VALUE_FIRST = pattern(rf"(?<![\w.])(?P<value>{NUMBER}|-?nan) (?P<name>(?:avg )?loss)(?=,| *$)")
_BRACKETED = pattern(rf" \((?P<value>{NUMBER})\)")
_NAMELESS = pattern(rf"(?<![\w.:]){DURATION}(?![\w/])")
_LABEL = pattern(r"""\b(?:split|phase|mode|stage)["']? ?[:=] ?["']?(?P<phase>train|val|eval|test|dev)""")
_PHASE_WORDS = "|".join(sorted(names.TRAINING - {"tr", "learn"} | names.EVALUATION))
_PHASE = pattern(
    rf"(?<![\w/.-])(?:{_PHASE_WORDS}|sanity|predict\w*|inference)"
    r"(?![\w/-]|\.\w|'s)"
)


def phases(text: str) -> list[tuple[int, str]]:
    """Where words that stand alone say whether what follows is of training."""
    if label := _LABEL.search(text):
        text = label["phase"]  # a field of its own speaks for the whole line, wherever it stands
    return [
        (found.start(), "train" if found[0] in names.TRAINING else "test" if found[0] in names.TESTING else "val")
        for found in _PHASE.finditer(text)
    ][:20]


def find_pairs(sheet: Sheet, marks: list[tuple[int, str]]) -> None:
    layout, text = sheet.layout, sheet.text
    used: list[Span] = []
    for found in _PAIR.finditer(text):
        if len(used) == MOST_PAIRS:
            break
        floor = max(used[-1][1] if used else 0, found.start() - 60)
        before = _WORDS_BEFORE.search(text, floor, found.start())
        start, end = before.start() if before else found.start(), found.end("name")
        phase = next((phase for at, phase in reversed(marks) if at < end), "")
        value = found.span("duration" if found["duration"] else "value")
        role = names.time_role(text[start:end], bool(found["duration"]))
        if role is None:
            start = _name_start(text, start, found.start())
            if not _is_metric(text[start:end], found):
                continue
            layout.pairs.append(((start, end), value, "" if phase == "train" else phase))
        elif text.endswith("time (data)", start, end) and (wait := _BRACKETED.match(text, found.end())):
            _keep_time(sheet, "step", "", value)
            _keep_time(sheet, "data", "", wait.span("value"))
        elif role:
            _keep_time(sheet, role, text[start:end], value)
        used.append((start, found.end()))
    for span in used:
        sheet.strike(span)
    if not layout.pairs and (reversed_pair := _VALUE_FIRST.search(sheet.text)):
        layout.pairs.append((reversed_pair.span("name"), reversed_pair.span("value"), ""))
        sheet.strike(reversed_pair.span())
    if layout.counts and not layout.bar and (nameless := _NAMELESS.search(sheet.text)):
        layout.times.setdefault("plain", (nameless.span(), 1))
        sheet.strike(nameless.span())


def _keep_time(sheet: Sheet, role: str, name: str, value: Span) -> None:
    times = sheet.layout.times
    unit = 0.001 if "ms" in names.words(name) else 60 if "min" in names.words(name) else 1
    if role == "rate":
        role, unit = "step", -1
    # Where both are printed, iter_time is the wait for the data's iterator.
    if name == "train_time" and "step" in times:
        times["data"], times["step"] = times["step"], (value, unit)
    times.setdefault(role, (value, unit))


def _name_start(text: str, start: int, last_word: int) -> int:
    """A name of several words begins after the last filler."""
    for word in re.finditer("[^ ]+ ", text[start:last_word]):
        if word[0][:-1] in _FILLERS:
            return _name_start(text, start + word.end(), last_word)
    return start


def _is_metric(name: str, found: re.Match[str]) -> bool:
    described = names.describe(name.encode("latin-1"), "")
    is_fraction = found.string.startswith("/", found.end()) and "." not in found["value"]
    if described is None or name in _FILLERS or is_fraction:
        return False
    if described.is_result:
        return found["sign"] in (":", "=") or found["value"].strip("0") != "" or described.rank > 2
    if found["sign"] in (":", "="):
        return name not in names.TRAINING | names.EVALUATION or "." in found["value"]
    return not found["sign"] and bool(set(found["value"]) & set(".e"))
