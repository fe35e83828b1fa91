"""Checkpoint folders: their names, their manifests, and the choice of one to resume from."""

from __future__ import annotations

import functools
import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

from . import names
from .folder import remove_tree

FORMAT = 1
MANIFEST = "manifest.json"
FIT_OUTPUTS = "outputs.tar"
_NAME = re.compile(r"([0-9]+)-([0-9]+)(?:-([0-9]+)(?:-([0-9]+))?)?")
KERAS, FILES = "keras", "files"
GARBLED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)  # what using damaged JSON can raise


@dataclass(frozen=True)
class Checkpoint:
    name: str
    epoch: int | None
    position: int
    size: int
    needs: tuple[str, ...]
    kind: str = KERAS
    holds: tuple[str, ...] = ()

    @classmethod
    def read(cls, folder: Path) -> Checkpoint:
        return cls.of(folder.name, json.loads((folder / MANIFEST).read_bytes()))

    @classmethod
    def of(cls, name: str, manifest: dict[str, Any]) -> Checkpoint:
        size = sum(file["size"] for file in manifest["files"])
        needs, holds = tuple(manifest.get("needs", ())), tuple(manifest.get("holds", ()))
        return cls(name, manifest["epoch"], manifest["position"], size, needs, manifest.get("kind", KERAS), holds)

    @property
    def round(self) -> int:
        return rank(self.name).round

    def event_fields(self) -> dict[str, Any]:
        lists = {"needs": list(self.needs), "holds": list(self.holds)}
        return {**asdict(self), **lists, "round": self.round, "step": rank(self.name).step}


class Rank(NamedTuple):
    """The numbers in a checkpoint's name. The newest has the greatest."""

    round: int
    position: int
    step: int
    start: int


def folder_name(position: int, start: int, round: int = 0, step: int = 0) -> str:
    return f"{position:06d}-{start:04d}" + (f"-{round:04d}" if round or step else "") + (f"-{step:08d}" if step else "")


def rank(name: str) -> Rank:
    match = _NAME.fullmatch(name)
    if not match:
        raise ValueError(f"{name!r} is not the name of a checkpoint")
    return Rank(int(match[3] or 0), int(match[1]), int(match[4] or 0), int(match[2]))


def newest_first(found: Iterable[str]) -> list[str]:
    """Leaves out whatever is not named like a checkpoint."""
    return sorted(filter(_NAME.fullmatch, found), key=rank, reverse=True)


def listed(root: Path) -> list[tuple[int, int, str]]:
    """The position, start and name of each checkpoint, newest first."""
    found = newest_first(path.name for path in root.glob("*"))
    return [(rank(name).position, rank(name).start, name) for name in found]


def measure(path: Path) -> dict[str, Any]:
    digest = hashlib.sha256()
    size = 0
    with path.open("rb") as content:
        for chunk in iter(lambda: content.read(1 << 20), b""):
            digest.update(chunk)
            size += len(chunk)
    return {"size": size, "sha256": digest.hexdigest()}


def paths(folder: Path) -> list[str]:
    """The files in a checkpoint, but for its manifest. Unlike a glob, it fails if a folder vanishes meanwhile."""

    def below(parent: Path, prefix: str) -> Iterator[str]:
        for path in parent.iterdir():
            yield from below(path, f"{prefix}{path.name}/") if path.is_dir() else [prefix + path.name]

    return sorted(set(below(folder, "")) - {MANIFEST})


def seal(
    folder: Path, epoch: int | None, position: int, needs: list[str], kind: str = KERAS, holds: Sequence[str] = ()
) -> Checkpoint:
    """Write the manifest of the files in a folder."""
    draft = folder.with_name(f"{folder.name}.{MANIFEST}")
    try:
        draft.write_bytes(b" ")  # on a full disk, fail before all is read
        files = [{"path": path, **measure(folder / path)} for path in paths(folder)]
        manifest = {
            "format": FORMAT,
            "kind": kind,
            "epoch": epoch,
            "position": position,
            "step": rank(folder.name).step,
            "needs": needs,
            "holds": list(holds),
            "files": files,
        }
        draft.write_bytes(json.dumps({**manifest, "digest": _digest(manifest)}, indent=1).encode())
        draft.replace(folder / MANIFEST)
    finally:
        remove_tree(draft)
    return Checkpoint.of(folder.name, manifest)


@dataclass(frozen=True)
class Choice:
    chain: list[Path]  # the checkpoints that the newest sound one needs, then that one; empty if there is none
    passed_over: dict[str, str]  # newer ones, each with the reason


def choose(roots: list[Path]) -> Choice:
    @functools.lru_cache(maxsize=None)
    def examine(name: str) -> tuple[Path, str | None]:
        """A sound copy if any root has one."""
        verdict: tuple[Path, str | None] = (roots[0] / name, "the folder is missing")
        for root in roots:
            if verdict[1] and (root / name).exists():
                verdict = (root / name, fault(root / name))
        return verdict

    passed_over: dict[str, str] = {}
    for name in newest_first({name for root in roots for _, _, name in listed(root)}):
        path, reason = examine(name)
        if reason is None:
            needs = Checkpoint.read(path).needs
            broken = next((needed for needed in needs if examine(needed)[1]), None)
            if broken is None:
                return Choice([examine(needed)[0] for needed in (*needs, name)], passed_over)
            reason = f"it needs checkpoint {broken}, where {examine(broken)[1]}"
        passed_over[name] = reason
    return Choice([], passed_over)


def fault(folder: Path) -> str | None:
    """Say what is wrong with a checkpoint, if anything."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            return f"the manifest has format {manifest['format']}, which this runner cannot read"
        checkpoint = Checkpoint.of(folder.name, manifest)
        digest = manifest.pop("digest", None)
        if digest not in (None, _digest(manifest)):
            return "the manifest does not match its checksum"
        if not manifest["files"] or not all(map(_NAME.fullmatch, checkpoint.needs)):
            raise ValueError
        for file in manifest["files"]:
            path = folder / names.native(file["path"])
            if not names.is_confined(file["path"]) or not path.is_file():
                return f"{file['path']} is missing"
            if path.stat().st_size != file["size"] or measure(path)["sha256"] != file["sha256"]:
                return f"{file['path']} does not match its checksum"
    except OSError:
        return "the manifest or a file in it cannot be read"
    except GARBLED:
        return "the manifest cannot be read"
    return None


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
