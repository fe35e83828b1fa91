"""Read, write and remove job folders. Jobs write to them, so nothing in one is trusted and no link in one is read."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gpuportal.schedulers import growth, sending
from gpuportal.schedulers.archive import is_confined
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.framing import new_marker
from gpuportal.schedulers.transport import Transport
from gpuportal.schedulers.values import Growth

MOST_LISTED = 20_000
_MISSING = 96
_COPY = 'dd if="$file" bs=1M status=none iflag=skip_bytes,count_bytes,nofollow,nonblock'


@dataclass(frozen=True)
class Entry:
    """A plain file. `path` is within the job folder."""

    path: str
    size: int
    mtime: float


class JobFolders:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def follow(self, offsets: growth.Offsets, budget: int = 4 << 20) -> dict[str, list[Growth]]:
        """Every journal, log and result that is longer than its offset, for all folders in one round trip.

        Results get the budget first, then journals, then logs. When a result is reported, the sizes of its start's
        journal and log are final.
        """
        for folder in offsets:
            check_folder(folder)
        if not offsets:
            return {}
        marker = new_marker()
        reply = self._transport.run(growth.script(offsets, budget, marker), limit=growth.limit(offsets, budget))
        if reply.code != 0:
            raise Unreachable(f"Could not read the job folders: {reply.complaint}")
        return growth.parse(reply.stdout, offsets, marker)

    def read(self, folder: str, path: str, limit: int, tail: bool = False) -> bytes | None:
        """A file's first `limit` bytes, or its last. None unless a plain file is there."""
        skip = f"$((size > {limit:d} ? size - {limit:d} : 0))" if tail else "0"
        content = bytearray()
        script = f"{_locate(folder, path)}\n{_COPY} skip={skip} count={limit:d}"
        reply = self._transport.download(script, content.extend, limit)
        if reply.code == _MISSING:
            return None
        if reply.code != 0:
            raise Refused(f"Could not read {printable(path)} in the job folder: {reply.complaint}")
        return bytes(content)

    def fetch(self, folder: str, path: str, target: Path, size: int) -> None:
        """Copy a file's first `size` bytes to `target`, going on from what an earlier call left there."""
        locate, name = _locate(folder, path), printable(path)
        if not 0 <= size < 1 << 62:
            raise Refused(f"{name} cannot have {size} bytes.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("ab") as file:
            offset = file.tell()
            if offset > size:  # not a part of this file
                offset = file.truncate(0)
            check = f'[ "$size" -ge {size:d} ] || exit {_MISSING}'
            script = f"{locate}\n{check}\n{_COPY} skip={offset} count={size - offset:d}"
            reply = self._transport.download(script, file.write, size - offset)
        if reply.code not in (0, _MISSING):
            raise Refused(f"Could not read {name} in the job folder: {reply.complaint}")
        if reply.code == _MISSING or target.stat().st_size != size:
            raise Refused(f"{name} is missing from the job folder, or has less than its {size:,} bytes.")

    def measure(self, folder: str, path: str, size_hint: int) -> tuple[int, str] | None:
        """A file's size and SHA-256. None unless a plain file is there."""
        script = f'{sending.HASH}{_locate(folder, path)}\necho "$size $(hash_of "$file")"'
        reply = self._transport.run(script, seconds=sending.hash_seconds(size_hint))
        if reply.code == _MISSING:
            return None
        if (found := re.search(r"^(\d{1,18}) ([0-9a-f]{64})$", reply.text, re.MULTILINE)) is None:
            raise Refused(f"Could not read {printable(path)} in the job folder: {reply.complaint}")
        return int(found[1]), found[2]

    def survey(self, folder: str, below: str = "") -> list[Entry] | None:
        """Up to MOST_LISTED files, with names that are not UTF-8 marked by U+FFFD. None if the folder is not there."""
        check_folder(folder)
        top = _quoted(below) if below else "."
        reply = self._transport.run(f"""
            cd -P -- {folder} 2>/dev/null || exit {_MISSING}
            [ -e {top} ] || exit 0
            {{ find {top} -type f -printf '%s %T@ %p\\0' || printf 'unreadable\\0'; }} | head -z -n {MOST_LISTED}
        """)
        if reply.code == _MISSING:
            return None
        rows = [re.fullmatch(r"(\d+) (-?[\d.]+) \./(.+)", line, re.DOTALL) for line in reply.text.split("\0")[:-1]]
        if reply.code != 0 or not all(rows):
            raise Refused(f"Could not list the job folder {folder}: {printable(reply.stderr)}")
        return [Entry(row[3], int(row[1]), float(row[2])) for row in rows if row]

    def send(self, folder: str, cargo: sending.Cargo) -> bool:
        """See `sending.send`."""
        return sending.send(self._transport, folder, cargo)

    def write(self, folder: str, path: str, data: bytes) -> None:
        """A small file, which appears whole."""
        check_folder(folder)
        parent = _quoted(path.rpartition("/")[0])
        script = f"cd -P -- {folder} && mkdir -p {parent} && cat > .$$.part && mv -fT .$$.part {_quoted(path)}"
        reply = self._transport.upload(f"export LC_ALL=C\n{script}", [data], len(data))
        if reply.code != 0:
            raise sending.failure(f"Could not write {printable(path)} to the job folder", reply)

    def discard(self, folder: str, paths: Collection[str]) -> None:
        """Remove files that the portal put there, if they are there."""
        check_folder(folder)
        if not paths:
            return
        script = f"cd -P -- {folder} 2>/dev/null || exit 0\nrm -f {' '.join(map(_quoted, paths))}"
        if (reply := self._transport.run(script)).code != 0:
            raise Refused(f"Could not remove a file from the job folder {folder}: {reply.complaint}")

    def remove(self, folder: str) -> None:
        """Remove a job folder, if it is there."""
        check_folder(folder)
        folder = folder.rstrip("/")
        reply = self._transport.run(f"""
            [ -e {folder} ] || exit 0
            case $(realpath "$HOME")/ in "$(realpath {folder})"/*) echo "it holds the account's home" >&2; exit 1; esac
            rm -rf {folder} 2>/dev/null || {{ chmod -R u+rwx {folder}; rm -rf {folder}; }}
        """)
        if reply.code != 0:
            raise Refused(f"Could not remove the job folder {folder}: {reply.complaint}")


def _quoted(path: str) -> str:
    _check_path(path)
    return f"./{shlex.quote(path)}"


def _check_path(path: str) -> None:
    if not is_confined(path):
        raise Refused(f"{printable(path)!r} is not a path inside the job folder.")


def _locate(folder: str, path: str) -> str:
    """Shell lines that set `file` and `size`, or exit unless the path leads to a plain file through no link."""
    check_folder(folder)
    _check_path(path)
    return f"""
        file={folder}
        for part in {shlex.join(path.split("/"))}; do
            file=$file/$part
            [ -h "$file" ] && exit {_MISSING}
        done
        [ -f "$file" ] || exit {_MISSING}
        size=$(wc -c < "$file") || exit 1
    """
