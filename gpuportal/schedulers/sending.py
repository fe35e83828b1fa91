"""Put files into a job folder, going on after a break and ending with their checksums."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from gpuportal.schedulers import paths
from gpuportal.schedulers.archive import READ_BYTES, Archive
from gpuportal.schedulers.base import batches, refusal
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.exchange import Reply, printable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.transport import SECONDS, SMALL_TRANSFER_BYTES, Transport

FILES_PER_CALL = 50
_SLOWEST_HASH_BYTES_PER_SECOND = 5_000_000
# A call that is silent for a minute is given up, and hashing can take longer.
HEARTBEAT = "(while sleep 10 >/dev/null; do echo; done) 2>/dev/null & trap 'kill $!' EXIT"


@dataclass(frozen=True)
class Cargo:
    """`content` must be seekable. `path` is within the job folder."""

    path: str
    content: IO[bytes]
    size: int
    sha256: str


def measure(transport: Transport, folder: str, sizes: Mapping[str, int]) -> dict[str, tuple[int, str]]:
    """The size and SHA-256 of each of these paths that is a readable plain file. `sizes` only sets the deadline."""
    found = {}
    for batch in batches(list(sizes), FILES_PER_CALL):
        extra = sum(sizes[path] for path in batch) / _SLOWEST_HASH_BYTES_PER_SECOND
        parts = [
            f'({paths.locate(folder, path)}\nsum=$(sha256sum < "$file") && echo {index} $size $sum)'
            for index, path in enumerate(batch)
        ]
        script = "\n".join([HEARTBEAT if extra > SECONDS / 2 else "", *parts, "exit 0"])
        said = transport.run(script, seconds=SECONDS + extra).text
        for index, size, sha256 in re.findall(r"^(\d{1,3}) (\d{1,18}) ([0-9a-f]{64}) ", said, re.MULTILINE):
            found[batch[int(index)]] = int(size), sha256
    return found


def send(transport: Transport, folder: str, cargo: Sequence[Cargo]) -> bool:
    """Returns whether it replaced a file with other content. One that is already right is left alone."""
    there = measure(transport, folder, {item.path: item.size for item in cargo})
    wanted = [item for item in cargo if there.get(item.path) != (item.size, item.sha256)]
    for item in wanted:
        if item.size > SMALL_TRANSFER_BYTES:
            _send_large(transport, folder, item)
    for batch in batches([item for item in wanted if item.size <= SMALL_TRANSFER_BYTES], FILES_PER_CALL):
        _send_small(transport, folder, batch)
    return any(item.path in there for item in wanted)


def _send_small(transport: Transport, folder: str, batch: Sequence[Cargo]) -> None:
    archive = Archive({item.path: b"".join(_rest(item, 0)) for item in batch}, executable=())
    _check(transport.upload(f"{_enter(folder)}\ntar -xmof -", archive, archive.size), batch[0])
    arrived = measure(transport, folder, {item.path: item.size for item in batch})
    for item in batch:
        if arrived.get(item.path) != (item.size, item.sha256):
            raise Refused(_mismatch(item))


def _send_large(transport: Transport, folder: str, item: Cargo) -> None:
    if not re.fullmatch("[0-9a-f]{64}", item.sha256):
        raise ValueError(f"{item.sha256!r} is not a SHA-256.")
    enter, part = f"{_enter(folder)}\n", f"sending/{item.sha256}"
    said = _check(transport.run(f"{enter}mkdir -p sending && touch {part} && wc -c < {part}"), item).text.strip()
    offset = int(said) if said.isdecimal() and int(said) <= item.size else 0
    # By position, so that a call which was given up for lost can only write the same bytes to the same place.
    write = f"dd of={part} bs=1M seek={offset} oflag=seek_bytes conv=notrunc,fsync status=none"
    _check(transport.upload(enter + write, _rest(item, offset), item.size - offset), item)
    if measure(transport, folder, {part: item.size}).get(part) != (item.size, item.sha256):
        transport.run(f"{enter}rm -f {part}")
        # If all of it was sent just now, the copy here is at fault, and would be again.
        raise (Unreachable if said != "0" else Refused)(_mismatch(item))
    target, parent = paths.quoted(item.path), paths.quoted(posixpath.dirname(item.path)) if "/" in item.path else "."
    _check(transport.run(f"{enter}mkdir -p {parent} && mv -fT {part} {target}"), item)


def _enter(folder: str) -> str:
    check_folder(folder)
    return f"export LC_ALL=C; mkdir -p -m 700 {folder} && cd -P -- {folder} || exit"


def _mismatch(item: Cargo) -> str:
    return f"{printable(item.path)} did not match its checksum on arrival."


def _check(reply: Reply, item: Cargo) -> Reply:
    what = f"Could not write {printable(item.path)} to the job folder"
    if reply.was_killed:
        raise Unreachable(f"{what}: the login node ended the command.")
    if reply.code != 0:
        raise refusal(what, reply)
    return reply


def _rest(item: Cargo, offset: int) -> Iterator[bytes]:
    item.content.seek(offset)
    while piece := item.content.read(READ_BYTES):
        yield piece
