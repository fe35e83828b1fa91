"""Whether a script is likely to be protected, from reading it. No answer here keeps a job from being submitted."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from gpuportal.runner import survey
from gpuportal.runner.protection import UNKNOWN, Protection
from jobs import protection
from jobs.intake.uploads import Upload

logger = logging.getLogger(__name__)

SUFFIXES = (".py", ".sh", ".bash")
# A syntax tree takes about a hundred times its source's size in memory, and this runs in a page's request.
LARGEST_FILE = 512 << 10
MOST_BYTES = 2 << 20
MOST_SECONDS = 5.0
UNFETCHED = Protection(UNKNOWN, reason="The code is read once the cluster has fetched it.")


class _Overdue(BaseException):
    """Not an Exception, which the survey might catch and go on."""


def forecast(files: Sequence[Upload]) -> Protection:
    """`files` begins with the script."""
    script, *others = files
    if script.size > LARGEST_FILE:
        return Protection(UNKNOWN, reason="The script is too large to be read before it runs.")
    named = {file.name: file for file in others}
    wanted = worth_reading({name: file.size for name, file in named.items()}, MOST_BYTES - script.size)
    sources = {script.name: script.read()} | {name: named[name].read() for name in wanted}
    try:
        with _deadline(MOST_SECONDS):
            found = survey.forecast(script.name, sources)
    except _Overdue:
        return Protection(UNKNOWN, reason="The script takes too long to be read before it runs.")
    except Exception:
        logger.exception("No forecast could be made for a script.")
        return Protection(UNKNOWN)
    return protection.read(found.event_fields()) or Protection(UNKNOWN)


def worth_reading(sizes: Mapping[str, int], room: int = MOST_BYTES) -> Iterator[str]:
    for name in sorted(sizes, key=sizes.__getitem__):
        if name.endswith(SUFFIXES) and sizes[name] <= min(room, LARGEST_FILE):
            room -= sizes[name]
            yield name


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Even a small script can have a call graph that takes minutes to walk, and no signal reaches this thread."""
    end, earlier = time.monotonic() + seconds, sys.getprofile()

    def check(_frame: object, event: str, _argument: object) -> None:
        if event == "call" and time.monotonic() > end:
            raise _Overdue

    sys.setprofile(check)
    try:
        yield
    finally:
        sys.setprofile(earlier)
