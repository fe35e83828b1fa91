"""Whether a script is likely to be protected, from reading it. No answer here keeps a job from being submitted."""

import logging
from collections.abc import Sequence

from gpuportal.runner import survey
from gpuportal.runner.protection import UNKNOWN, Protection
from jobs import protection
from jobs.intake.uploads import Upload

logger = logging.getLogger(__name__)

SUFFIXES = (".py", ".sh", ".bash")
# A syntax tree takes about a hundred times its source's size in memory, and this runs in a page's request.
LARGEST_FILE = 512 << 10
MOST_BYTES = 2 << 20


def forecast(files: Sequence[Upload]) -> Protection:
    """`files` begins with the script."""
    script, *others = files
    if script.size > LARGEST_FILE:
        return Protection(UNKNOWN, reason="The script is too large to be read before it runs.")
    sources, room = {script.name: script.read()}, MOST_BYTES - script.size
    for file in sorted(others, key=lambda file: file.size):
        if file.name.endswith(SUFFIXES) and file.size <= min(room, LARGEST_FILE):
            sources[file.name] = file.read()
            room -= file.size
    try:
        found = survey.forecast(script.name, sources)
    except Exception:
        logger.exception("No forecast could be made for a script.")
        return Protection(UNKNOWN)
    return protection.read(found.event_fields()) or Protection(UNKNOWN)
