"""What a job runs: one of its files, a module, or a command."""

import difflib
import posixpath
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from django.core.exceptions import ValidationError

from jobs.intake import arguments

RUNNABLE = (".py", ".sh", ".bash", ".ipynb")
USUAL = ("train.py", "main.py", "run.sh", "train.sh")
LONGEST = 1000
_MOST_COMPARED = 200  # names, each of at most half as many characters


@dataclass(frozen=True)
class Entry:
    """`text` names a file, unless there is a `command`."""

    text: str
    command: tuple[str, ...] = ()


def choose(text: str, names: Collection[str], top: str = "") -> Entry:
    """`top` is the folder that was taken off the front of the names."""
    if not (text := _tidied(text)):
        return _guess(names)
    if name := _file(text, names, top):
        return Entry(name)
    first, *rest = words = _words(text)
    if name := _file(first, names, top):
        if rest and name.endswith(".ipynb"):
            raise ValidationError("A notebook's arguments go in the field for arguments.")
        program = ("python", name) if name.endswith(".py") else ("bash", name) if name.endswith(RUNNABLE) else ()
        return Entry(text, (*(program or (f"./{name}",)), *rest)) if rest else Entry(name)
    if _is_module(first, names):
        return Entry(text, ("python", "-m", *words))
    if first.endswith(RUNNABLE) or re.fullmatch(r"\w+(\.[A-Za-z_]\w*)+", first):
        raise ValidationError(f"The job has no file or module “{first[:100]}”. {_suggestion(first, names)}")
    return Entry(text, ("python", *words) if first == "-m" else tuple(words))


def unchecked(text: str) -> Entry:
    """For files that are not known yet. It is empty if the text is, and only serves to be shown."""
    text = _tidied(text)
    words = _words(text) if text else []
    return Entry(text, () if len(words) == 1 and text.endswith(RUNNABLE) else tuple(words))


def missing(entry: Entry, names: Collection[str]) -> list[str]:
    """Warnings for the scripts that a command names and the job does not have."""
    named = [word for word in entry.command if word.endswith(RUNNABLE) and "=" not in word and word[0] != "/"]
    absent = [word for word in named if not _file(word, names, "")]
    return [
        f"The entry point names “{word}”, which is not among the job's files. {_suggestion(word, names)}"
        for word in absent[:3]
    ]


def _tidied(text: str) -> str:
    if len(text := unicodedata.normalize("NFC", text.strip())) > LONGEST:
        raise ValidationError(f"Entry point: at most {LONGEST:,} characters.")
    return text


def _words(text: str) -> list[str]:
    words = arguments.split(text, what="The entry point")
    if operator := arguments.operator(text):
        raise ValidationError(f"The entry point is one command, with no “{operator}”. Put more in a shell script.")
    if not words or not words[0]:
        raise ValidationError("The entry point names nothing to run.")
    if named := re.match(r"(\w+)=", words[0]):
        raise ValidationError(f"Move {named[1][:60]} from the entry point to the environment variables.")
    return words


def _file(text: str, names: Collection[str], top: str) -> str | None:
    path = posixpath.normpath(text.replace("\\", "/"))
    return next((name for name in (text, path, path.removeprefix(f"{top}/") if top else "") if name in names), None)


def _is_module(word: str, names: Collection[str]) -> bool:
    path = word.replace(".", "/")
    return all(map(str.isidentifier, word.split("."))) and (f"{path}.py" in names or f"{path}/__main__.py" in names)


def _runnable(names: Collection[str]) -> list[str]:
    found = [name for name in names if name.endswith(RUNNABLE) and not name.endswith("__init__.py")]
    return sorted(found, key=lambda name: ("train" not in name.lower(), name.count("/"), name))


def _guess(names: Collection[str]) -> Entry:
    runnable = _runnable(names)
    for found in (runnable, [name for name in USUAL if name in names]):
        if len(found) == 1:
            return _as_it_runs(found[0], names)
    if not runnable:
        raise ValidationError("The project has no Python file, shell script or notebook. Give a command to run.")
    raise ValidationError(f"Choose the entry point: a file, a module or a command. {_suggestion('', names)}")


def _as_it_runs(name: str, names: Collection[str]) -> Entry:
    """A package's module can import from its package only if it is run as a module."""
    folder, module = posixpath.dirname(name), name.removesuffix(".py").removesuffix("/__main__").replace("/", ".")
    if name.endswith(".py") and f"{folder}/__init__.py" in names and _is_module(module, names):
        return Entry(module, ("python", "-m", module))
    return Entry(name)


def _suggestion(wanted: str, names: Collection[str]) -> str:
    runnable = _runnable(names)
    same_name = [name for name in runnable if posixpath.basename(name) == posixpath.basename(wanted)]
    compared = [name for name in runnable[:_MOST_COMPARED] if len(name) <= _MOST_COMPARED // 2]
    if close := same_name or difflib.get_close_matches(wanted, compared, 1):
        return f"Did you mean “{close[0]}”?"
    return f"It has {', '.join(runnable[:8])}{' and more' if len(runnable) > 8 else ''}." if runnable else ""
