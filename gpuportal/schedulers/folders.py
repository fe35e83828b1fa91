"""Read and remove job folders. Jobs write to them, so nothing in one is trusted and no link in one is followed."""

import shlex
from pathlib import Path

from gpuportal.schedulers import growth
from gpuportal.schedulers.archive import is_confined
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.framing import new_marker
from gpuportal.schedulers.transport import Transport
from gpuportal.schedulers.values import Growth

_MISSING = 96
_COPY = 'dd if="$file" bs=1M status=none iflag=skip_bytes,count_bytes,nofollow,nonblock'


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


def _locate(folder: str, path: str) -> str:
    """Shell lines that set `file` and `size`, or exit unless the path leads to a plain file through no link."""
    check_folder(folder)
    if not is_confined(path):
        raise Refused(f"{printable(path)!r} is not a path inside the job folder.")
    return f"""
        file={folder}
        for part in {shlex.join(path.split("/"))}; do
            file=$file/$part
            [ -h "$file" ] && exit {_MISSING}
        done
        [ -f "$file" ] || exit {_MISSING}
        size=$(wc -c < "$file") || exit 1
    """
