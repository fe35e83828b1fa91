"""How a name and its value become a script's arguments. A grid, a table and JSON share this."""

import json
import re
from typing import Any

from django.core.exceptions import ValidationError

MOST_JOBS = 1000
NAME = re.compile(r"(?:--?|\+\+?)?[^\W\d][\w./@-]*=?")

Words = tuple[str, ...]


def option(name: str) -> str:
    """`lr` means `--lr`. A name that has dashes, or ends in `=`, is meant as it is."""
    if not NAME.fullmatch(name):
        raise ValidationError(f"“{brief(name)}” is not an argument's name. Write it as lr, --lr or lr=.")
    return name if name.startswith(("-", "+")) or name.endswith("=") else f"--{name}"


def words(name: str, value: str) -> Words:
    return (name + value,) if name.endswith("=") else (name, value)


def from_json(text: str) -> Any:
    """Numbers stay as they were spelt, so that the script gets 1e-4 and not 0.0001."""
    try:
        value = json.loads(text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_without_twins)
        json.dumps(value, ensure_ascii=False).encode()  # JSON can spell half a character
    except (ValueError, RecursionError) as error:
        raise ValidationError(f"This begins as JSON does, and is not valid JSON: {error}.") from None
    return value


def uncommented(text: str) -> str:
    """From the first line that says something, so that JSON is known as such under a comment."""
    return re.sub(r"\A(?:\s|(?:#|//).*)*", "", text)


def words_of_json(name: str, value: object) -> Words:
    """True is a flag. False and null leave the argument out. A list is several values after one option."""
    is_joined = name.endswith("=")
    match value:
        case str():
            return words(name, value)
        case bool() if is_joined:
            return words(name, json.dumps(value))
        case True:
            return (name,)
        case False | None:
            return ()
        case list() if all(isinstance(item, str) for item in value):
            return words(name, f"[{','.join(value)}]") if is_joined else (name, *value)
    raise ValidationError(f"A value of {brief(name)} is nested too deeply. Give it as text.")


def lines(text: str) -> list[tuple[int, str]]:
    """Those that say something, with their numbers. A backslash at a line's end continues it."""
    found, pending = [], ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if not pending and line.lstrip().startswith("#"):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            pending += line[:-1]
            continue
        if whole := (pending + line).strip():
            found.append((number, whole))
        pending = ""
    return found


def tidy(text: str) -> str:
    """Without what editors, web pages, chats and word processors add."""
    text = re.sub("[\ufeff\u200b\x1a]", "", re.sub("[\u00a0\u202f]", " ", text))
    text = re.sub("(?<!\r)\r*\n|[\r\u2028\u2029\x85]", "\n", text)
    return re.sub(r"(?m)^```\w*$", "", text)


def check_typography(text: str, where: str) -> None:
    """A word processor turns -- into a dash and straight quotes into curly ones, and no script reads those."""
    unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "_", text)
    if found := re.search(r"(?:^|[\s=,])([\u2010-\u2015\u2212\u201c\u201e\u2018]\S*)", unquoted):
        raise ValidationError(
            f"{where}: {brief(found[1])} begins with a typographic dash or quotation mark. "
            'Type it with plain - or ", or put plain quotes around it if it is meant.'
        )


def brief(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:59]}…"


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{brief(name)!a} is there twice")
        found[name] = value
    return found
