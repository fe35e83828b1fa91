"""Checkpoint folders: their names, their manifests, and the choice of one to resume from."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Callable, Iterable

FORMAT = 1
MANIFEST = "manifest.json"
_NAME = re.compile(r"([0-9]+)-([0-9]+)(?:-([0-9]+))?")
KERAS, FILES = "keras", "files"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    epoch: int | None
    position: int
    size: int
    needs: tuple[str, ...]
    kind: str = KERAS

    @classmethod
    def read(cls, folder: Path) -> Checkpoint:
        return cls.of(folder.name, json.loads((folder / MANIFEST).read_bytes()))

    @classmethod
    def of(cls, name: str, manifest: dict[str, Any]) -> Checkpoint:
        size = sum(file["size"] for file in manifest["files"])
        needs = tuple(manifest.get("needs", ()))
        return cls(name, manifest["epoch"], manifest["position"], size, needs, manifest.get("kind", KERAS))

    @property
    def round(self) -> int:
        return rank(self.name)[0]

    def event_fields(self) -> dict[str, Any]:
        return {**asdict(self), "needs": list(self.needs), "round": self.round}


def folder_name(position: int, start: int, round: int = 0) -> str:
    return f"{position:06d}-{start:04d}" + (f"-{round:04d}" if round else "")


def rank(name: str) -> tuple[int, int, int]:
    """The round, position and start in a name. The newest checkpoint has the greatest."""
    match = _NAME.fullmatch(name)
    if not match:
        raise ValueError(f"{name!r} is not the name of a checkpoint")
    return int(match[3] or 0), int(match[1]), int(match[2])


def newest_first(names: Iterable[str]) -> list[str]:
    """Leaves out whatever is not named like a checkpoint."""
    return sorted(filter(_NAME.fullmatch, names), key=rank, reverse=True)


def listed(root: Path) -> list[tuple[int, int, str]]:
    """The position, start and name of each checkpoint, newest first."""
    return [(*rank(name)[1:], name) for name in newest_first(path.name for path in root.glob("*"))]


def measure(path: Path) -> dict[str, Any]:
    digest = hashlib.sha256()
    size = 0
    with path.open("rb") as content:
        for chunk in iter(lambda: content.read(1 << 20), b""):
            digest.update(chunk)
            size += len(chunk)
    return {"size": size, "sha256": digest.hexdigest()}


def seal(folder: Path, epoch: int, position: int, needs: list[str]) -> Checkpoint:
    """Write the manifest of the files in a folder."""
    files = [{"path": path.name, **measure(path)} for path in sorted(folder.iterdir())]
    manifest = {"format": FORMAT, "epoch": epoch, "position": position, "needs": needs, "files": files}
    (folder / MANIFEST).write_bytes(json.dumps(manifest, indent=1).encode())
    return Checkpoint.of(folder.name, manifest)


def choose(roots: list[Path], notice: Callable[[str], None]) -> list[Path]:
    """Return the checkpoints that the newest sound one needs, then that one. Empty if there is none."""
    faults: dict[str, str | None] = {}

    found = {name: root / name for root in reversed(roots) for _, _, name in listed(root)}

    def fault(name: str) -> str | None:
        if name not in faults:
            faults[name] = _fault(found[name]) if name in found else "the folder is missing"
        return faults[name]

    candidates = newest_first(found)
    for name in candidates:
        reason = fault(name)
        if reason is None:
            needs = Checkpoint.read(found[name]).needs
            broken = next(filter(fault, needs), None)
            if broken is None:
                return [found[needed] for needed in (*needs, name)]
            reason = f"it needs checkpoint {broken}, where {fault(broken)}"
        notice(f"Checkpoint {name} was passed over: {reason}.")
    if candidates:
        notice("No checkpoint could be verified, so training starts from the beginning.")
    return []


def _fault(folder: Path) -> str | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            return f"the manifest has format {manifest['format']}, which this runner cannot read"
        Checkpoint.of(folder.name, manifest)
        for file in manifest["files"]:
            path = folder / file["path"]
            if not path.is_file():
                return f"{file['path']} is missing"
            if measure(path) != {"size": file["size"], "sha256": file["sha256"]}:
                return f"{file['path']} does not match its checksum"
    except (OSError, ValueError, KeyError, TypeError):
        return "the manifest or a file in it cannot be read"
    return None
