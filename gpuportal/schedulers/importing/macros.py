"""The language of an HTCondor submit file: statements, conditions and macros, up to its first job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpuportal.schedulers.importing.reading import Found, Part, Reading

# These have a value only on the access point, or another for each job.
_LIVE = frozenset(
    {
        *("cluster", "clusterid", "process", "procid", "jobid", "node", "step", "row", "item", "itemindex"),
        *("year", "month", "day", "submit_time", "submit_file", "arch", "opsys", "opsysandver", "opsysver"),
    }
)
_DEEPEST = 32
_LONGEST = 32_000
_MOST_MACROS = 200  # that one value draws on
_MOST_EXPANDED = 500_000  # characters, in the whole file

_ASSIGNMENT = re.compile(r"([+-]?[\w.]+)\s*(=|@=|\+[,;&|]{0,2}=)\s*(.*)", re.DOTALL)
_CONDITION = re.compile(r"(if|elif|else|endif)(?:\s+(?![\s=])(.*))?", re.IGNORECASE)
_QUEUE = re.compile(r"queue(?:\s+(.*))?", re.IGNORECASE)
_CALL = re.compile(r"\$(\$|[A-Za-z_]*)\(")


@dataclass(frozen=True)
class Macro:
    name: str
    text: str | None  # None: it depends on a condition that cannot be judged here
    parts: frozenset[Part]


class Macros:
    """By lower-case name. "+Name" is kept as "my.name", as HTCondor keeps it."""

    def __init__(self, reading: Reading) -> None:
        self.defined: dict[str, Macro] = {}
        self._reading = reading
        self._values: dict[str, Found[str] | None] = {}
        self._room = _MOST_EXPANDED
        self._parse()

    def value(self, key: str, depth: int = 0) -> Found[str] | None:
        """None if it is not set or cannot be known."""
        if key not in self._values:
            self._values[key] = None  # which is what a macro that leads back to itself finds
            macro = self.defined.get(key)
            if macro and macro.text is not None and (found := self._expand(macro.text, depth + 1)):
                self._values[key] = Found(found.value, found.parts | macro.parts)
        return self._values[key]

    def _expand(self, text: str, depth: int = 0) -> Found[str] | None:
        pieces, parts, position, length = [], set[Part](), 0, len(text)
        self._room -= length
        while call := _CALL.search(text, position):
            if call[1] or depth > _DEEPEST or self._room < 0 or (end := _closing(text, call.end())) is None:
                return None
            found = self._refer(text[call.end() : end], depth + 1)
            if found is None or (length := length + len(found.value)) > _LONGEST or len(parts) > _MOST_MACROS:
                return None
            pieces += [text[position : call.start()], found.value]
            parts |= found.parts
            self._room -= len(found.value)
            position = end + 1
        return Found("".join(pieces) + text[position:], frozenset(parts))

    def _refer(self, body: str, depth: int) -> Found[str] | None:
        """A macro that the file lacks may come from condor_submit's command line, so it is not taken as empty."""
        name, has_default, default = body.partition(":")
        if "$" in name and (inner := self._expand(name, depth)):
            found = self._refer(inner.value + has_default + default, depth + 1) if depth < _DEEPEST else None
            return found and Found(found.value, found.parts | inner.parts)
        key = name.lower()
        if key == "dollar":
            return Found("$", frozenset())
        if key in _LIVE and key not in self.defined:
            return None
        if key in self.defined and (self.defined[key].text != "" or not has_default):
            return self.value(key, depth)
        return self._expand(default, depth) if has_default and re.fullmatch(r"[\w.]+", key) else None

    def _parse(self) -> None:
        reading, statements = self._reading, _statements(self._reading.plain)
        # For each open "if": whether this branch applies, and whether an earlier one did. None: who knows.
        branches: list[tuple[bool | None, bool | None]] = []
        for text, lines in statements:
            part, applies = reading.part(lines), {now for now, _ in branches}
            if (condition := _CONDITION.fullmatch(text)) and len(branches) < _DEEPEST:
                self._branch(branches, condition[1].lower(), condition[2] or "")
            elif assignment := _ASSIGNMENT.fullmatch(text):
                name, operator, value = assignment.groups()
                if operator == "@=":
                    value, lines = _until(f"@{value}", statements, lines)
                    reading.imply([part])
                    part = reading.part(lines)
                if False not in applies:
                    self._assign(name, operator, None if None in applies else value, part)
            elif False in applies:
                continue
            elif queue := _QUEUE.fullmatch(text):
                self._queue(queue[1] or "1", part)
                break
            elif re.match(r"@?include\b", text, re.IGNORECASE):
                reading.note("The file includes another, which was not read. That one may change any of these values.")
        for text, lines in statements:
            reading.leave(lines)
            if _QUEUE.fullmatch(text):
                reading.note("The file has several queue statements. Only what comes before the first was read.")

    def _assign(self, name: str, operator: str, text: str | None, part: Part) -> None:
        key = re.sub(r"^[+-]", "my.", name.lower())
        earlier, parts = self.defined.get(key, Macro(name, "", frozenset())), frozenset([part])
        if name.startswith("-"):
            text = ""
        elif text is not None and operator.startswith("+"):
            text = f"$({key}){operator[1:-1] or ' '}{text}" if earlier.text != "" else text
        # A macro's own name in its value stands for what it was before.
        own = re.compile(rf"\$\({re.escape(key)}(?::([^()]*))?\)", re.IGNORECASE) if text and "$(" in text else None
        if text and own and (count := len(own.findall(text))):
            before = earlier.text
            too_long = before is None or count * len(before) > _LONGEST or len(earlier.parts) > _DEEPEST
            text = None if too_long else own.sub(lambda call: before or call[1] or "", text)
            parts |= frozenset() if too_long else earlier.parts
        self.defined[key] = Macro(name, text, parts)

    def _branch(self, branches: list[tuple[bool | None, bool | None]], word: str, condition: str) -> None:
        if word == "if":
            branches.append((False, False))
        if not branches:
            return
        _, taken = branches.pop()
        if word != "endif":
            holds = True if word == "else" else self._judge(condition)
            if taken or holds is False:
                branches.append((False, taken))
            else:
                branches.append((holds if taken is False else None, holds))

    def _judge(self, condition: str) -> bool | None:
        negated, condition = condition.startswith("!"), condition.removeprefix("!").strip()
        if test := re.fullmatch(r"defined\s+([\w.]+)", condition, re.IGNORECASE):
            macro = self.defined.get(test[1].lower())
            if (macro and macro.text is None) or (not macro and test[1].lower() in _LIVE):
                return None
            return bool(macro and macro.text) != negated
        found = self._expand(condition)
        self._values.clear()  # later lines may change them
        truth = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
        holds = truth.get(found.value.strip().lower()) if found else None
        return None if holds is None else holds != negated

    def _queue(self, rest: str, part: Part) -> None:
        if loop := re.search(r"\b(?:in|from|matching)\b", rest, re.IGNORECASE):
            for name in re.findall(r"\b[a-z_][\w.]*", rest[: loop.start()].lower()):
                self.defined[name] = Macro(name, None, frozenset())
        elif (count := self._expand(rest)) and re.fullmatch(r"1\s*(?:#.*)?|#.*", count.value):
            self._reading.imply([part, *count.parts])
            return
        self._reading.note("The queue statement can make many jobs, and the form makes one.")


def _statements(lines: list[str]) -> Iterator[tuple[str, range]]:
    """A comment inside a continued statement is left out, and ends it unless a backslash ends the comment too."""
    pieces: list[str] = []
    first = 0
    for number, line in enumerate([*lines, ""]):
        line = line.strip()
        if not pieces:
            first = number
            if not line or line.startswith("#"):
                continue
        pieces.append("" if line.startswith("#") else line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield "".join(pieces).strip(), range(first, min(number + 1, len(lines)))
            pieces = []


def _until(mark: str, statements: Iterator[tuple[str, range]], opening: range) -> tuple[str, range]:
    texts, lines = [], opening
    for text, lines in statements:  # noqa: B007
        if text == mark:
            break
        texts.append(text)
    return " ".join(texts), range(opening.start, lines.stop)


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for bracket in re.compile(r"[()]").finditer(text, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.start()
    return None
