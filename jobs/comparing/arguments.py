"""Tell a command line's names from its values, with no knowledge of the script's own parser."""

import math
import re
from collections import Counter
from collections.abc import Sequence

FLAG = "yes"
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_OPTION = re.compile(r"--?[^\W\d][^\s=]*")
_ASSIGNMENT = re.compile(r"([-+~]*[^\W\d][\w./@-]*)=(.*)", re.DOTALL)


def named(words: Sequence[str]) -> dict[str, str]:
    """An option has the word after it, or the run of numbers. Of one that repeats, the last has the plain name."""
    pairs: list[tuple[str, list[str]]] = []
    is_open, positions = False, 0
    for word in words:
        if assignment := _ASSIGNMENT.fullmatch(word):
            pairs.append((assignment[1], [assignment[2]]))
            is_open = False
        elif _OPTION.fullmatch(word):
            pairs.append((word, []))
            is_open = True
        elif is_open and (not pairs[-1][1] or (_NUMBER.fullmatch(word) and _NUMBER.fullmatch(pairs[-1][1][-1]))):
            pairs[-1][1].append(word)
        else:
            is_open, positions = False, positions + 1
            pairs.append((f"argument {positions}", [word]))
    totals, found = Counter(name for name, _ in pairs), {}
    seen: Counter[str] = Counter()
    for name, values in pairs:
        seen[name] += 1
        found[name if seen[name] == totals[name] else f"{name} ({seen[name]})"] = " ".join(values) if values else FLAG
    return found


def differing(every: Sequence[dict[str, str]]) -> list[str]:
    """The names that some job lacks or has another value for, in the order in which they first come."""
    counts = Counter(pair for one in every for pair in one.items())
    return list(dict.fromkeys(name for (name, _), count in counts.items() if count < len(every)))


def number(text: str) -> float | None:
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)) else None


def order(text: str) -> tuple[bool, float, list[str]]:
    """Numbers by their value, and then text, in which resnet50 is before resnet101."""
    value = number(text)
    parts = re.split(r"([0-9]+)", text.casefold())
    return value is None, value or 0, [part.zfill(30) if index % 2 else part for index, part in enumerate(parts)]
