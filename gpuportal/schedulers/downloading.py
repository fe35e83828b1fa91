"""Have a login node download an address with curl, going on from what an earlier call left."""

import re
import shlex
from collections.abc import Callable

from gpuportal.schedulers import places
from gpuportal.schedulers.base import refusal
from gpuportal.schedulers.errors import NoRoom, Refused, Unreachable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.framing import new_marker
from gpuportal.schedulers.store import ARRIVAL
from gpuportal.schedulers.transport import SLOWEST_BYTES_PER_SECOND, Transport

# One call, since a server that cannot go on from an offset has to be read to its end.
LONGEST_SECONDS = 12 * 3600
_NO_CURL = 95
_HTTP_ERROR, _CANNOT_WRITE = 22, 23
# curl's statuses for a host that is not found or not reached, and for a transfer that stalls or breaks.
_PASSING = frozenset({5, 6, 7, 16, 18, 28, 35, 52, 55, 56, 92})

# Closing a channel does not end its command. So curl is ended once its progress cannot be reported, or once a later
# call has put its own mark in `owner`. If-Range makes a server whose file has changed refuse to go on (33).
_SCRIPT = """
export LC_ALL=C
command -v curl >/dev/null || exit {no_curl}
mkdir -p -m 700 {folder} && cd -P -- {folder} || exit
earlier=$(cat owner 2>/dev/null)
echo {mark} > owner || exit
[ -z "$earlier" ] || sleep 3
trap '' PIPE
header() {{ tr -d '\\r' < headers | sed -n "s/^$1: *//Ip" | tail -n 1; }}
fetch() {{
    : >> part && : >> headers || exit
    if [ ! -s part ]; then
        : > version
    elif [ ! -s version ]; then
        header etag | grep '^"' > version || header last-modified > version
    fi
    version=$(cat version)
    curl -sSfgL --proto-redir =http,https --connect-timeout 30 --speed-limit 100 --speed-time 60 -C - -o part \\
        ${{version:+-H "If-Range: $version"}} -D headers -w '%{{http_code}}' --url {address} > status </dev/null &
    curl=$!
    (
        while sleep 1 && [ "$(cat owner)" = {mark} ] && printf '%40s\\n' "$(wc -c < part)"; do :; done
        kill $curl
    ) 2>/dev/null &
    watcher=$!
    wait $curl
    code=$?
    kill $watcher 2>/dev/null
}}
fetch
case $code:$(cat status) in 33:* | 36:* | *:416) : > part; fetch; esac
[ "$(cat owner)" = {mark} ] || exit 143
printf 'end %s %s %s\\n' $code "$(wc -c < part)" "$(cat status)"
[ $code != 0 ] || {{ mv -fT part {arrival} && rm -f headers version status; }} || exit
rm -f owner
"""


class BrokeOff(Unreachable):
    """The address did not answer, or stopped answering. `size` bytes are there."""

    def __init__(self, message: str, size: int) -> None:
        super().__init__(message)
        self.size = size


def download(transport: Transport, folder: str, address: str, progress: Callable[[int], None]) -> None:
    """Leaves it as `store.ARRIVAL`. `progress` is given the bytes so far, and may raise to end the download."""
    check_folder(folder)
    places.check(address)
    script = _SCRIPT.format(
        no_curl=_NO_CURL, folder=folder, mark=new_marker(), address=shlex.quote(address), arrival=ARRIVAL
    )
    said = bytearray()

    def hear(piece: bytes) -> None:
        said[:] = (said + piece)[-200:]
        if sizes := re.findall(rb" (\d{1,18})\n", said) if b"end" not in said else None:
            progress(int(sizes[-1]))

    reply = transport.download(script, hear, LONGEST_SECONDS * SLOWEST_BYTES_PER_SECOND)
    what = f"{address} could not be downloaded"
    if reply.code == _NO_CURL:
        raise Refused(f"{what}: the login node has no curl. Put the file on the cluster, and name its path.")
    if reply.was_killed:
        raise Unreachable(f"{what}: the login node ended the command.")
    ending = re.search(rb"end (\d+) +(\d+) (\d*)", said)
    if reply.code != 0 or not ending:
        raise refusal(what, reply)
    code, size, status = (int(number or 0) for number in ending.groups())
    if code == _CANNOT_WRITE:
        raise NoRoom(f"{what}: the cluster's disk or quota is full.")
    if code == _HTTP_ERROR and status < 500 and status not in (408, 429):
        why = {401: "it wants a login", 403: "access is forbidden", 404: "there is no such file"}.get(status)
        raise Refused(f"{what}: the server answered {status}{f' ({why})' if why else ''}.")
    if code == _HTTP_ERROR or code in _PASSING:
        raise BrokeOff(f"{what}: {reply.complaint.rstrip('.')}.", size)
    if code != 0:
        raise Refused(f"{what}: {reply.complaint.rstrip('.')}.")
