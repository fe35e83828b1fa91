"""When a job held a slot, from its event log.

HTCondor charges a slot from before the inputs are sent until the outputs are back, so the runner sees less of it.
"""

import dataclasses
import re

from gpuportal.schedulers import receipts
from gpuportal.schedulers.htcondor.submit_file import EVENT_LOG
from gpuportal.schedulers.values import Allocation, Handle

MOST_LINES = 4000

_EXECUTING, _TRANSFER = "001", "040"
# Evicted, terminated, its shadow failed, removed, held, and not reconnected.
_ENDS = ("004", "005", "007", "009", "012", "024")
_LINE = re.compile(r"^(?:(\d{3}) \(.*|\s+SlotName: \S+@([\w.-]{1,255}))$", re.MULTILINE | re.ASCII)
_TIME = re.compile(r"^@(\d{1,11})$", re.MULTILINE | re.ASCII)


def read(handle: Handle) -> str:
    """A script for `parse`. The log's times have no zone, so the login node converts them."""
    job = rf"\(0*{handle.id}\.0+\.0+\)"
    wanted = rf"^({'|'.join((_EXECUTING, *_ENDS))}) {job}|^{_TRANSFER} {job} .*input files|^[[:space:]]+SlotName: "
    return rf"""
        cd {handle.folder}/{receipts.folder(handle)} 2>/dev/null && [ -f {EVENT_LOG} ] || exit 0
        unset TZ
        export LC_ALL=C
        lines=$(grep -aE '{wanted}' {EVENT_LOG} | head -n {MOST_LINES})
        printf '%s\n' "$lines" | sed -E 's/^([0-9]{{3}} \().*/\1/' | cut -c 1-300
        printf '%s\n' "$lines" | sed -nE 's/^[0-9]{{3}} [^ ]+ ([0-9/-]+[ T][0-9:.]+(Z|[+-][0-9:]+)?) .*/\1/p' |
            date -f - +@%s
    """


def parse(text: str) -> list[Allocation]:
    """`text` has the events' numbers and slots, and then the events' times."""
    lines, times = _LINE.findall(text), list(map(float, _TIME.findall(text)))
    if sum(bool(event) for event, _ in lines) != len(times):
        return []
    found: list[Allocation] = []
    moments, is_open, has_executed, time = iter(times), False, False, 0.0
    for event, node in lines:
        if not event:
            found[-1:] = [dataclasses.replace(last, node=node) for last in found[-1:]]
            continue
        time = max(time, next(moments))  # an hour of local time comes twice a year
        if event in _ENDS:
            if is_open:
                found[-1] = dataclasses.replace(found[-1], ended=time)
            is_open = False
        elif not is_open or (event == _TRANSFER and has_executed):  # a shadow that is killed logs no end
            found.append(Allocation(time))
            is_open, has_executed = True, event == _EXECUTING
        else:
            has_executed |= event == _EXECUTING
    return found
