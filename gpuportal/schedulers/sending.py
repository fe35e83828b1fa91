"""Put a large file into a job folder, going on after a break and ending with its checksum."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from gpuportal.schedulers.archive import READ_BYTES, is_confined
from gpuportal.schedulers.errors import ClusterError, NoRoom, Refused, Unreachable
from gpuportal.schedulers.exchange import Reply, printable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.transport import SECONDS, Transport

_SLOWEST_HASH_BYTES_PER_SECOND = 5_000_000
_MISMATCH = 95

# A call that is silent for a minute is given up, and hashing a large file can take longer.
HASH = """
export LC_ALL=C
hash_of() {
    (while sleep 10 >/dev/null 2>&1; do echo; done) >&3 2>/dev/null &
    sha256sum < "$1" | cut -c 1-64
    kill $! 2>/dev/null
}
exec 3>&1
"""


@dataclass(frozen=True)
class Cargo:
    """`content` must be seekable. `path` is within the job folder."""

    path: str
    content: IO[bytes]
    size: int
    sha256: str


def hash_seconds(size: int) -> float:
    return SECONDS + size / _SLOWEST_HASH_BYTES_PER_SECOND


def send(transport: Transport, folder: str, cargo: Cargo) -> bool:
    """Returns whether it replaced a file with other content. One that is already right is left alone."""
    check_folder(folder)
    if not is_confined(cargo.path) or not re.fullmatch("[0-9a-f]{64}", cargo.sha256):
        raise Refused(f"{printable(cargo.path)!r} is not a path inside the job folder.")
    enter = f"""{HASH}
        mkdir -p -m 700 {folder} && cd -P -- {folder} && mkdir -p sending || exit
        file=./{shlex.quote(cargo.path)} part=sending/{cargo.sha256}
        is_right() {{ [ -f "$1" ] && [ $(wc -c < "$1") = {cargo.size:d} ] && [ "$(hash_of "$1")" = {cargo.sha256} ]; }}
    """
    look = """
        is_right "$file" && exit 0
        [ -e "$file" ] && echo replacing
        echo "have $({ wc -c < $part; } 2>/dev/null || echo 0)"
    """
    said = _checked(transport.run(enter + look, seconds=hash_seconds(cargo.size)), cargo).text
    if (have := re.search(r"^have (\d{1,18})$", said, re.MULTILINE)) is None:
        return False
    offset = int(have[1]) if int(have[1]) <= cargo.size else 0
    # By position, so that a call which was given up for lost can only write the same bytes to the same place.
    write = f"dd of=$part bs=1M seek={offset} oflag=seek_bytes conv=notrunc,fsync status=none"
    _checked(transport.upload(enter + write, _rest(cargo, offset), cargo.size - offset), cargo)
    place = f"""
        is_right $part || {{ rm -f $part; exit {_MISMATCH}; }}
        mkdir -p ./{shlex.quote(posixpath.dirname(cargo.path))} && mv -fT $part "$file"
    """
    reply = transport.run(enter + place, seconds=hash_seconds(cargo.size))
    if reply.code == _MISMATCH:
        # If all of it was sent just now, the copy here is at fault, and would be again.
        raise (Unreachable if offset else Refused)(f"{printable(cargo.path)} did not match its checksum on arrival.")
    _checked(reply, cargo)
    return "replacing" in said


def failure(what: str, reply: Reply) -> ClusterError:
    full = re.search(r"(?i)no space left|quota exceeded", reply.complaint)
    return (NoRoom if full else Unreachable if 128 < reply.code < 160 else Refused)(f"{what}: {reply.complaint}")


def _checked(reply: Reply, cargo: Cargo) -> Reply:
    if reply.code != 0:
        raise failure(f"Could not write {printable(cargo.path)} to the job folder", reply)
    return reply


def _rest(cargo: Cargo, offset: int) -> Iterator[bytes]:
    cargo.content.seek(offset)
    while piece := cargo.content.read(READ_BYTES):
        yield piece
