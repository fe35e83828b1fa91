"""Read what a runner wrote. A job can write anything there, so every value is checked and bounded."""

import json
import math
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from gpuportal.schedulers.archive import is_confined

MAX_MANIFEST_BYTES = 4 << 20
MANIFEST = "manifest.json"
MOST_HELD = 40
Fields = dict[str, Any]

_CHECKPOINT_NAME = re.compile("([0-9]{1,9})-([0-9]{1,9})(?:-([0-9]{1,9})(?:-([0-9]{1,9}))?)?")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Checksum:
    size: int
    sha256: str


@dataclass(frozen=True)
class Result:
    time: datetime | None
    exit_code: int
    error: str
    model: Checksum | None
    outputs: Checksum | None
    stream_bytes: int  # of its start's journal and log together, if it says

    @property
    def is_success(self) -> bool:
        return self.exit_code == 0 and not self.error and self.model is not None


@dataclass(frozen=True)
class Checkpoint:
    """As a journal or a manifest describes it."""

    name: str
    epoch: int | None
    position: int
    start: int
    round: int
    step: int
    size: int
    needs: list[str]
    holds: list[str]
    is_own_files: bool

    @property
    def rank(self) -> tuple[int, int, int, int]:
        """The newest has the greatest."""
        return self.round, self.position, self.step, self.start


def text(value: object, longest: int) -> str:
    return _UNSTORABLE.sub("\ufffd", value[:longest]) if isinstance(value, str) else ""


def count(value: object, most: int = 2**31 - 1) -> int | None:
    return value if type(value) is int and 0 <= value <= most else None


def number(value: object) -> float | None:
    if type(value) is int and abs(value) < 1e300:
        return float(value)
    return value if type(value) is float and math.isfinite(value) else None


def moment(value: object) -> datetime | None:
    """Never in the future, whatever the node's clock says."""
    seconds = number(value)
    return datetime.fromtimestamp(min(seconds, time.time()), UTC) if seconds is not None and seconds > 0 else None


def texts(value: object, most: int, longest: int) -> list[str]:
    found = [text(item, longest) for item in value[:most]] if isinstance(value, list) else []
    return [item for item in found if item]


def items(value: object, most: int) -> list[tuple[str, object]]:
    return [(text(name, 200), item) for name, item in list(value.items())[:most]] if isinstance(value, dict) else []


def fields(data: bytes) -> Fields:
    try:
        found = json.loads(data)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise Unreadable("it is not a JSON object")
    return found


def result(data: bytes) -> Result:
    found = _versioned(data)
    exit_code = count(found.get("exit_code"))
    if exit_code is None:
        raise Unreadable("it has no exit code")
    model, outputs = (None if found.get(name) is None else checksum(found[name]) for name in ("model", "outputs"))
    stream_bytes = sum(count(found.get(name), 2**62) or 0 for name in ("log_size", "journal_size"))
    return Result(moment(found.get("time")), exit_code, text(found.get("error"), 2000), model, outputs, stream_bytes)


def result_if_readable(data: bytes) -> Result | None:
    try:
        return result(data)
    except Unreadable:
        return None


def checkpoint(name: object, described: Fields) -> Checkpoint | None:
    if not isinstance(name, str) or (parts := _CHECKPOINT_NAME.fullmatch(name)) is None:
        return None
    position, start, round_, step = (int(part or 0) for part in parts.groups())
    listed = described.get("needs")
    return Checkpoint(
        name=name,
        epoch=count(described.get("epoch")),
        position=position,
        start=start,
        round=round_,
        step=step,
        size=count(described.get("size"), 2**62) or 0,
        needs=[text(need, 40) for need in listed[:2000]] if isinstance(listed, list) else [],
        holds=texts(described.get("holds"), MOST_HELD, 200),
        is_own_files=described.get("kind") == "files",
    )


def manifest(data: bytes) -> dict[str, Checksum]:
    """The files of a checkpoint, by their paths within it."""
    listed = _versioned(data).get("files")
    if not isinstance(listed, list) or not listed:
        raise Unreadable("it lists no files")
    files: dict[str, Checksum] = {}
    for file in listed:
        stated, path = checksum(file), file.get("path")
        if not path or text(path, 1000) != path or not is_confined(path) or path == MANIFEST or path in files:
            raise Unreadable("it lists a path twice, or one that is not inside the checkpoint")
        files[path] = stated
    return files


def _versioned(data: bytes) -> Fields:
    found = fields(data)
    if found.get("format") != 1:
        raise Unreadable("its format is not known here")
    return found


def checksum(value: object) -> Checksum:
    if isinstance(value, dict):
        size, sha256 = count(value.get("size"), 2**62), text(value.get("sha256"), 65)
        if size is not None and re.fullmatch("[0-9a-f]{64}", sha256):
            return Checksum(size, sha256)
    raise Unreadable("it gives a file no size or no checksum")
