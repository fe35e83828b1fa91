"""Datasets on a login node: the portal's copies, each in a folder of its own, and the paths that users name."""

import re

from gpuportal.schedulers import places
from gpuportal.schedulers.base import refusal
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.exchange import Reply, printable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.paths import MISSING, quoted
from gpuportal.schedulers.sending import HEARTBEAT
from gpuportal.schedulers.transport import SECONDS, Transport

ARRIVAL = "arrival"  # what has been sent or downloaded, until it is put in place
SIZING_SECONDS = 30
_SLOWEST_FILES_PER_SECOND = 50
_SLOWEST_BYTES_PER_SECOND = 2_000_000
_UNREADABLE = 97
_DISCARD = 'discard() { find "$@" -type d -exec chmod u+rwx {} + 2>/dev/null; rm -rf "$@"; }'
_COUNT = 'count() { find "$1" -type f -printf . 2>/dev/null | wc -c; }'


class Copy:
    """The file or folder `name` in `folder`. It appears by a rename, so it is whole unless the site has purged it."""

    def __init__(self, transport: Transport, folder: str, name: str) -> None:
        check_folder(folder)
        self._transport = transport
        self._folder = folder
        self._name = quoted(name)

    def is_whole(self, files: int) -> bool:
        """A purge of scratch space takes old files one by one, so they are counted."""
        script = f"{_COUNT}\ncd -P -- {self._folder} 2>/dev/null || {{ echo 0; exit; }}\ncount {self._name}"
        return self._run("Could not look at", script, files).text.split() == [str(files)]

    def take_file(self, read_only: bool) -> None:
        mode = "a-w" if read_only else "u+w"
        self._run(
            "Could not store", f"cd -P -- {self._folder} && chmod {mode} {ARRIVAL} && mv -fT {ARRIVAL} {self._name}"
        )

    def take_tar(self, files: int, size: int, read_only: bool) -> None:
        """Only for a tar that the portal made. A call that was given up for lost may still be unpacking it."""
        script = f"""
            cd -P -- {self._folder} || exit
            {_DISCARD}
            {_COUNT}
            discard new.* old.*
            mkdir new.$$ && tar -xmof {ARRIVAL} -C new.$$ || {{ discard new.$$; exit 1; }}
            [ "$(count new.$$)" -eq {files:d} ] || {{
                discard new.$$; echo "files went missing, perhaps since their names differ only in case" >&2; exit 1
            }}
            {"chmod -R a-w new.$$ || exit" if read_only else ""}
            [ ! -e {self._name} ] || mv -T {self._name} old.$$ || exit
            mv -T new.$$ {self._name} || exit
            discard {ARRIVAL} old.$$ sending
        """
        self._run("Could not unpack into", script, files, size)

    def _run(self, what: str, script: str, files: int = 0, size: int = 0) -> Reply:
        extra = files / _SLOWEST_FILES_PER_SECOND + size / _SLOWEST_BYTES_PER_SECOND
        beat = HEARTBEAT if extra > SECONDS / 2 else ""
        reply = self._transport.run(f"export LC_ALL=C\n{beat}\n{script}", seconds=SECONDS + extra)
        if reply.was_killed:
            raise Unreachable(f"{what} {self._folder}: the login node ended the command.")
        if reply.code != 0:
            raise refusal(f"{what} {self._folder}", reply)
        return reply


def remove(transport: Transport, folder: str) -> None:
    """Only for a `Copy`'s folder. What one call has no time for is left to the next."""
    check_folder(folder)
    reply = transport.run(f"{_DISCARD}\ndiscard {folder}")
    if reply.code != 0:
        raise Refused(f"Could not remove {folder}: {reply.complaint}")


def check_path(transport: Transport, path: str) -> None:
    place = _shell(path)
    reply = transport.run(f"""
        [ -e {place} ] || exit {MISSING}
        [ -r {place} ] && {{ [ ! -d {place} ] || [ -x {place} ]; }} || exit {_UNREADABLE}
    """)
    if reply.code == MISSING:
        raise Refused(f"{path} does not exist on the login node.")
    if reply.code != 0:
        raise Refused(f"This account may not read {path}.")


def transfer_size(transport: Transport, path: str) -> int:
    """The bytes that HTCondor would bring to a node: at least, if there are too many files to add up in time."""
    reply = transport.run(f"""
        timeout {SIZING_SECONDS} find -L {_shell(path)} -type d -xtype l -printf 'link %p\\n' -quit -o \\
            -type f -printf '%s\\n' 2>/dev/null |
            awk '/^link / {{ print; next }} {{ sum += $1 }} END {{ printf "%.0f\\n", sum }}'
    """)
    if found := re.match(r"link (.*)", reply.text):
        raise Refused(
            f"HTCondor cannot transfer {printable(found[1])}, which is a link to a folder. Name the folder itself."
        )
    return int(reply.text) if reply.text.strip().isdecimal() else 0


def _shell(path: str) -> str:
    places.check(path)
    return places.for_shell(path)
