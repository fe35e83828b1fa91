"""Live progress without chirp: the runner repeats its log and journal in one file, which condor_tail can read.

A line of that file is `START JOURNAL-SIZE LOG-SIZE journal|log BASE64`, with the sizes as they were before it.
"""

import base64
import binascii
import re
from dataclasses import dataclass

from gpuportal.schedulers import launcher
from gpuportal.schedulers.values import Handle

# condor_tail takes no offset, so a longer end is asked for until one reaches back to what the job folder has.
WINDOWS = (64 << 10, 1 << 20, 12 << 20)
TAIL_SECONDS = 5  # condor_tail hangs on a job that has just been held

_FILES = {"journal": "journal-0.jsonl", "log": "log-0.txt"}
_SIZE = re.compile(r"^ *(\d{1,18}) starts/(\d{1,9})/(journal|log)-0\.\w+$", re.MULTILINE | re.ASCII)
_LINE = re.compile(r"^(\d{1,9}) (\d{1,18}) (\d{1,18}) (journal|log) ([\w+/=]+)\n", re.MULTILINE | re.ASCII)
_CHECKPOINT = re.compile(rb'^\{"event": "checkpoint"', re.MULTILINE)
_CUT = "gpuportal: the feed follows"


@dataclass(frozen=True)
class Addition:
    path: str
    offset: int
    data: bytes


def read(handle: Handle, window: int) -> str:
    """A script for `parse`."""
    return f"""
        cd {handle.folder} || exit
        wc -c starts/*/{_FILES["journal"]} starts/*/{_FILES["log"]} 2>/dev/null
        [ "$(timeout {TAIL_SECONDS} condor_q {handle.id}.0 -af GpuportalToken JobStatus)" = '{handle.token} 2' ] || exit
        echo '{_CUT}'
        timeout {TAIL_SECONDS} condor_tail -no-stdout -maxbytes {window} {handle.id}.0 {launcher.FEED} 2>/dev/null
    """


def parse(text: str, before_checkpoint: bool) -> list[Addition] | None:
    """What the job folder lacks, or None if the feed's end does not reach back far enough.

    With `before_checkpoint` the journal stops short of announcing one, which then comes from the spool with its files.
    """
    listing, _, feed = text.partition(_CUT + "\n")
    lines = _LINE.findall(feed)
    if not lines:
        return []
    start = lines[-1][0]
    sizes = dict.fromkeys(_FILES, 0) | {kind: int(size) for size, each, kind in _SIZE.findall(listing) if each == start}
    added = {kind: bytearray() for kind in _FILES}
    for each, journal, log, kind, encoded in lines:
        if each != start:
            continue
        offsets = {"journal": int(journal), "log": int(log)}
        if any(offsets[name] > sizes[name] + len(added[name]) for name in _FILES):
            return None
        try:
            added[kind] += base64.b64decode(encoded, validate=True)[sizes[kind] + len(added[kind]) - offsets[kind] :]
        except binascii.Error:
            break
    events = added["journal"]
    if before_checkpoint and (announced := _CHECKPOINT.search(bytes(events))):
        del events[announced.start() :]
    del events[events.rfind(b"\n") + 1 :]
    return [
        Addition(f"starts/{start}/{_FILES[kind]}", sizes[kind], bytes(data)) for kind, data in added.items() if data
    ]


def write(handle: Handle, addition: Addition) -> str:
    """A script that takes the addition's data as its input."""
    start = addition.path.rpartition("/")[0]
    return f"""
        cd {handle.folder} && [ ! -h starts ] && [ ! -h {start} ] && mkdir -p {start} &&
            LC_ALL=C dd of={addition.path} bs=64K seek={addition.offset} \\
                conv=notrunc oflag=seek_bytes,nofollow status=none
    """
