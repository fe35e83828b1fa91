"""Turn the members of an archive into a project's or a dataset's files. No member's name ever reaches the disk."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import IO

from django.core.exceptions import ValidationError

from jobs import units
from jobs.intake.uploads import TOO_LARGE, Upload
from jobs.models import Blob

LONGEST_PATH = 1000
# Folders, links and clutter cost work too, though they are not among the files.
SPARE_MEMBERS = 100_000

_LONGEST_NAME = 255
_MOST_HOPS = 40
_CLUTTER = {"__macosx", ".ds_store", "icon\r", "thumbs.db", "desktop.ini", "__pycache__", ".ipynb_checkpoints", ".git"}
_ABSOLUTE = re.compile(r"[/\\]|(?:\.[/\\]+)*[A-Za-z]:")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@dataclass(frozen=True)
class Unpacked:
    files: list[Upload]
    top: str
    notes: list[str]


@dataclass(frozen=True)
class Purpose:
    """What an archive is meant to hold, in the words of its refusals."""

    noun: str
    content: str
    if_too_large: str


PROJECT = Purpose("project", "code", "Leave out data, environments and “.git”.")
DATASET = Purpose("dataset", "data", "Copy it to the cluster, and name its path.")


class Tree:
    """Pass each member's name to `admit`, add it under the path that returns, and `finish`."""

    def __init__(self, label: str, most_bytes: int, most_files: int, purpose: Purpose = PROJECT) -> None:
        self.label = label
        self.noun = purpose.noun
        self._purpose = purpose
        self.guessed_names: list[str] = []
        self._most_bytes = most_bytes
        self._most_files = most_files
        self._bytes = 0
        self._members = 0
        self._files: dict[str, Upload] = {}
        self._links: dict[str, str] = {}
        self._folders: defaultdict[str, set[str]] = defaultdict(set)
        self._clutter: set[str] = set()
        self._dangling: set[str] = set()

    def admit(self, name: str) -> str | None:
        """The member's path, or None for clutter."""
        self._count_member()
        parts = _parts(name)
        if _ABSOLUTE.match(name) or ".." in parts:
            raise self.fault(
                name, f"would land outside the {self.noun}'s folder. Pack the {self.noun} from inside its folder"
            )
        for part in parts:
            if part.startswith("._") or part.lower() in _CLUTTER:
                self._clutter.add("._*" if part.startswith("._") else part.strip())
                return None
        return self._checked("/".join(parts))

    def add_folder(self, path: str) -> None:
        if path in self._files or path in self._links:
            raise self._file_and_folder(path)
        self._enter(path)
        self._folders.setdefault(path, set())

    def add_file(self, upload: Upload) -> None:
        path = upload.name
        self._claim(path)
        first = self._files.setdefault(path, upload)
        if path in self._links or (first is not upload and _digest(first) != _digest(upload)):
            raise self._twice(path)
        if len(self._files) > self._most_files:
            raise self.too_large(f"has more than the {self._most_files:,} files that a {self.noun} may have")

    def add_link(self, path: str, target: str, hard: bool = False) -> None:
        if _ABSOLUTE.match(target) or len(target) > LONGEST_PATH:
            raise self._escapes(path, target)
        if hard and "/".join(_parts(target)) == path and (path in self._files or path in self._links):
            return  # how tar stores a file that it was given twice
        self._claim(path)
        # A hard link's target starts from the archive's root.
        target = "../" * path.count("/") + target if hard else target
        if path in self._files or self._links.setdefault(path, target) != target:
            raise self._twice(path)

    def count_bytes(self, count: int) -> None:
        self._bytes += count
        if self._bytes > self._most_bytes:
            raise self.too_large(f"unpacks to more than the {units.size(self._most_bytes)} that a {self.noun} may have")

    def finish(self) -> Unpacked:
        top = self._top()
        prefix = f"{top}/" if top else ""
        links, self._links = self._links, {}
        sources = [found for link in links for found in self._sources(link, links, prefix)]
        for path, source in sources:
            self.add_file(replace(self._files[source], name=path))
        if not self._files:
            only = f" apart from {_listed(self._clutter)}" if self._clutter else ""
            raise ValidationError(
                f"{self.label} is empty: it has no files{only}. Choose the one with your {self._purpose.content}."
            )

        empty = [path for path, inside in self._folders.items() if path and not inside]
        remarks = {
            "Empty folders are left out, so the script must make any that it needs: {}.": empty,
            f"Links to nothing in the {self.noun} are left out: {{}}.": self._dangling,
            "Links became copies: {}.": links.keys() - self._dangling,
            "The archive does not say how its names are encoded. Check that these are right: {}.": self.guessed_names,
        }
        return Unpacked(
            [replace(self._files[path], name=path.removeprefix(prefix)) for path in sorted(self._files)],
            top,
            [text.format(_listed(p.removeprefix(prefix) for p in paths)) for text, paths in remarks.items() if paths],
        )

    def fault(self, name: str, problem: str) -> ValidationError:
        return ValidationError(f"{self.label} cannot be used: {_quoted(name)} {problem}.")

    def too_large(self, problem: str) -> ValidationError:
        return ValidationError(f"{self.label} {problem}. {self._purpose.if_too_large}", TOO_LARGE)

    def _count_member(self) -> None:
        self._members += 1
        if self._members > (most := self._most_files + SPARE_MEMBERS):
            raise self.too_large(f"has more than {most:,} members, counting folders, links and clutter")

    def _checked(self, path: str) -> str:
        if _UNPRINTABLE.search(path):
            raise self.fault(path, "has a control character in its name. Rename it")
        if len(path.encode()) > LONGEST_PATH:
            raise self.fault(path, f"has a path of more than {LONGEST_PATH:,} bytes. Shorten it")
        if any(len(part.encode()) > _LONGEST_NAME for part in path.split("/")):
            raise self.fault(
                path, f"has a name of more than the {_LONGEST_NAME} bytes that a cluster allows. Rename it"
            )
        return path

    def _claim(self, path: str) -> None:
        if not path:
            raise ValidationError(f"{self.label} has a file with no name. Pack the {self.noun} again.")
        if path in self._folders:
            raise self._file_and_folder(path)
        self._enter(path)

    def _enter(self, path: str) -> None:
        """List the path in its folder, and so on upwards."""
        while path:
            folder = path.rpartition("/")[0]
            if folder in self._files or folder in self._links:
                raise self._file_and_folder(folder)
            known = folder in self._folders
            self._folders[folder].add(path)
            if known:
                return
            self._count_member()
            path = folder

    def _top(self) -> str:
        paths = self._files.keys() | self._links.keys()
        tops = {path.partition("/")[0] for path in paths}
        top = tops.pop() if len(tops) == 1 else ""
        return "" if top in paths or f"{top}/__init__.py" in paths else top

    def _sources(self, link: str, links: dict[str, str], prefix: str) -> Iterable[tuple[str, str]]:
        """Each copy that the link stands for, with the file to copy."""
        pending: list[tuple[str, str, tuple[str, ...]]] = [(link, link, ())]
        while pending:
            path, member, above = pending.pop()
            source = self._resolve(member, links) if member in links else member
            if source is None or not f"{source}/".startswith(prefix):
                raise self._escapes(member, links[member])
            if source in above:
                raise self._loops(link)
            if source in self._files:
                self.count_bytes(self._files[source].size)
                yield path, source
            elif source in self._folders:
                inside = (*above, source)
                for child in self._folders[source]:
                    self._count_member()
                    pending.append((self._checked(f"{path}/{child.rpartition('/')[2]}"), child, inside))
            else:
                self._dangling.add(member)

    def _resolve(self, link: str, links: dict[str, str]) -> str | None:
        """Where the link leads, or None if outside. As on a disk, “..” applies after the links before it."""
        path, ahead, hops = "", link.split("/")[::-1], 0
        while ahead:
            part = ahead.pop()
            step = f"{path}/{part}" if path else part
            if part == "..":
                if not path:
                    return None
                path = path.rpartition("/")[0]
            elif step in links:
                self._count_member()
                if (hops := hops + 1) > _MOST_HOPS:
                    raise self._loops(link)
                ahead += _parts(links[step])[::-1]
            else:
                path = step
        return path

    def _escapes(self, path: str, target: str) -> ValidationError:
        return self.fault(
            path, f"is a link to {_quoted(target)}, outside the {self.noun}. Remove it, or put a copy there"
        )

    def _loops(self, path: str) -> ValidationError:
        return self.fault(path, "is a link that leads back to itself. Remove it")

    def _twice(self, path: str) -> ValidationError:
        return self.fault(path, "is there twice, with different contents. Rename or remove one")

    def _file_and_folder(self, path: str) -> ValidationError:
        return self.fault(path, "is both a file and a folder. Rename one")


def opened(upload: Upload) -> AbstractContextManager[IO[bytes]]:
    if isinstance(upload.content, Blob):
        return upload.content.path.open("rb")
    upload.content.seek(0)
    return nullcontext(upload.content)


def _digest(upload: Upload) -> bytes:
    digest = hashlib.sha256()
    with opened(upload) as content:
        while chunk := content.read(1 << 20):
            digest.update(chunk)
    return digest.digest()


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name)) if part not in ("", ".")]


def _quoted(name: str) -> str:
    short = name if len(name) <= 120 else f"{name[:80]}…{name[-30:]}"
    return "“" + _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], short) + "”"


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(map(_quoted, ordered[:8])) + (f" and {len(ordered) - 8:,} more" if len(ordered) > 8 else "")
