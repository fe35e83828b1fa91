"""Read, write and remove job folders. Jobs write to them, so nothing in one is trusted and no link in one is read."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuportal.schedulers import growth, sending
from gpuportal.schedulers.base import batches, refusal
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.framing import new_marker
from gpuportal.schedulers.paths import MISSING, check_path, locate, quoted
from gpuportal.schedulers.transport import SMALL_TRANSFER_BYTES, Transport
from gpuportal.schedulers.values import Growth

SURVEY_BYTES = 4 << 20
SURVEY_SECONDS = 40
_COPY = 'dd if="$file" bs=1M status=none iflag=skip_bytes,count_bytes,nofollow,nonblock'


@dataclass(frozen=True)
class Entry:
    """A plain file. `path` is within the job folder."""

    path: str
    size: int
    mtime: float


@dataclass(frozen=True)
class Survey:
    """Not `whole` if there were too many files, or some could not be listed."""

    entries: list[Entry]
    whole: bool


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
        script = f"{locate(folder, path)}\n{_COPY} skip={skip} count={limit:d}"
        reply = self._transport.download(script, content.extend, limit)
        if reply.code == MISSING:
            return None
        if reply.code != 0:
            raise Refused(f"Could not read {printable(path)} in the job folder: {reply.complaint}")
        return bytes(content)

    def fetch(self, folder: str, path: str, target: Path, size: int) -> None:
        """Copy a file's first `size` bytes to `target`, going on from what an earlier call left there."""
        _check_wanted(folder, path, size)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("ab") as file:
            offset = file.tell()
            if offset > size:  # not a part of this file
                offset = file.truncate(0)
            self.stream(folder, path, offset, size, file.write)

    def stream(self, folder: str, path: str, offset: int, size: int, sink: Callable[[bytes], object]) -> None:
        """Pass a file's bytes from `offset` up to `size` to `sink`."""
        _check_wanted(folder, path, size)
        find, name, left = locate(folder, path), printable(path), size - offset

        def take(piece: bytes) -> None:
            nonlocal left
            left -= len(piece)
            sink(piece)

        check = f'[ "$size" -ge {size:d} ] || exit {MISSING}'
        reply = self._transport.download(f"{find}\n{check}\n{_COPY} skip={offset:d} count={left:d}", take, left)
        if reply.code not in (0, MISSING):
            raise Refused(f"Could not read {name} in the job folder: {reply.complaint}")
        if reply.code == MISSING or left:
            raise Refused(f"{name} is missing from the job folder, or has less than its {size:,} bytes.")

    def fetch_all(self, folder: str, files: Sequence[tuple[str, Path, int]]) -> None:
        """Like `fetch` for each path, target and size, but with the small ones together and the whole ones skipped."""
        left = [file for file in files if not (file[1].exists() and file[1].stat().st_size == file[2])]
        small = [file for file in left if file[2] <= SMALL_TRANSFER_BYTES]
        for batch in batches(small, sending.FILES_PER_CALL):
            self._fetch_together(folder, batch)
        for path, target, size in left:
            if not (target.exists() and target.stat().st_size == size):
                self.fetch(folder, path, target, size)

    def measure(self, folder: str, sizes: Mapping[str, int]) -> dict[str, tuple[int, str]]:
        """See `sending.measure`."""
        return sending.measure(self._transport, folder, sizes)

    def send(self, folder: str, cargo: Sequence[sending.Cargo]) -> bool:
        """See `sending.send`."""
        return sending.send(self._transport, folder, cargo)

    def survey(self, folder: str, below: str = "", depth: int = 100) -> Survey | None:
        """Its plain files, with names that are not UTF-8 marked by U+FFFD. None if the folder is not there."""
        check_folder(folder)
        top = quoted(below) if below else "."
        find = f"timeout {SURVEY_SECONDS} find {top} -maxdepth {depth:d} -type f -printf '%s %T@ %p\\0'"
        reply = self._transport.run(f"""
            cd -P -- {folder} 2>/dev/null || exit {MISSING}
            {{ [ ! -e {top} ] || {find}; printf 'end %s\\0' $?; }} | head -c {SURVEY_BYTES}
        """)
        if reply.code == MISSING:
            return None
        lines = reply.text.split("\0")[:-1]
        rows = [re.fullmatch(r"(\d{1,18}) (-?\d{1,18}\.?\d*) \./(.+)", line, re.DOTALL) for line in lines]
        return Survey([Entry(row[3], int(row[1]), float(row[2])) for row in rows if row], lines[-1:] == ["end 0"])

    def write(self, folder: str, path: str, data: bytes) -> None:
        """A small file, which appears whole."""
        check_folder(folder)
        parent = quoted(path.rpartition("/")[0])
        script = f"cd -P -- {folder} && mkdir -p {parent} && cat > .$$.part && mv -fT .$$.part {quoted(path)}"
        reply = self._transport.upload(f"export LC_ALL=C\n{script}", [data], len(data))
        if reply.code != 0:
            raise refusal(f"Could not write {printable(path)} to the job folder", reply)

    def discard(self, folder: str, paths: Collection[str]) -> None:
        """Remove files that the portal put there, if they are there."""
        check_folder(folder)
        if not paths:
            return
        script = f"cd -P -- {folder} 2>/dev/null || exit 0\nrm -f {' '.join(map(quoted, paths))}"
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

    def _fetch_together(self, folder: str, batch: Sequence[tuple[str, Path, int]]) -> None:
        """Takes all of them or none, and leaves it to `fetch` to name a fault."""
        script = "\n".join(f"{locate(folder, path)}\n{_COPY} count={size:d} || exit" for path, _, size in batch)
        content, total = bytearray(), sum(size for _, _, size in batch)
        if self._transport.download(script, content.extend, total).code == 0 and len(content) == total:
            for _, target, size in batch:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content[:size])
                del content[:size]


def _check_wanted(folder: str, path: str, size: int) -> None:
    check_folder(folder)
    check_path(path)
    if not 0 <= size < 1 << 62:
        raise Refused(f"{printable(path)} cannot have {size} bytes.")
