"""Tell from its event log that a job keeps being matched, and thrown back before it starts.

HTCondor logs such a job as executing, counts a start, and matches it again at once, so its ad shows a running job.
"""

import re

from gpuportal.schedulers import receipts
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.htcondor.submit_file import EVENT_LOG
from gpuportal.schedulers.prospects import Setback
from gpuportal.schedulers.values import Handle

IN_A_ROW = 3
STARTING_SECONDS = 60  # for which a job that is logged as executing may yet fail its starter's test
BRIEF_SECONDS = 5  # an execution that is evicted within these has not begun, even with no error
TAIL_BYTES = 32768

_EVENT = re.compile(
    r"^(\d{3}) \(0*(\d{1,18})\.0+\.0+\) (\S+ \d\d:\d\d:\d\d)\S* (.*)\n((?:[ \t].*\n|\n)*)\.\.\.$", re.M | re.A
)
_HEADER = re.compile(r"(\d{1,18}) (.*)\n")
_EXECUTING, _EVICTED, _EXCEPTION, _REMOTE_ERROR, _NOT_RECONNECTED = "001", "004", "007", "021", "024"
_SIGNS_OF_LIFE = ("005", "006")  # an exit, and a measure of its memory


def read(handle: Handle) -> str:
    """A script for `parse`. It prints nothing for a job that has had no setbacks of late."""
    log = f"{receipts.folder(handle)}/{EVENT_LOG}"
    ends = f"'^({_EVICTED}|{_EXCEPTION}|{_NOT_RECONNECTED}) '"
    return f"""
        cd {handle.folder} 2>/dev/null && [ -f {log} ] || exit 0
        [ "$(tail -c {TAIL_BYTES} {log} | grep -acE {ends})" -ge {IN_A_ROW} ] || exit 0
        unset TZ
        echo "$(($(date +%s) - $(stat -c %Y {log}))) $(date -r starts '+%F %T' 2>/dev/null)"
        tail -c {TAIL_BYTES} {log}
    """


def parse(text: str, job_id: str) -> Setback | None:
    """`text` begins with the seconds since the last event, and the time at which a runner last began."""
    if not (header := _HEADER.match(text)):
        return None
    failures: list[tuple[str, str]] = []
    executing, alive, error, node = "", False, "", ""
    for event, found_id, time, title, body in _EVENT.findall(text):
        if found_id != job_id:
            continue
        if named := re.search(r"(?:SlotName: |Error from (?:starter on )?)\S+@([\w.-]+)", f"{title}\n{body}"):
            node = named[1]
        if event == _EXECUTING:
            executing, alive = time, False
        elif event in _SIGNS_OF_LIFE and not error:
            failures, alive = [], True
        elif event == _REMOTE_ERROR and title.startswith("Error"):
            error = _said(body)
        elif event in (_EVICTED, _EXCEPTION, _NOT_RECONNECTED):
            is_brief = not executing or (_seconds(time) - _seconds(executing)) % 86400 <= BRIEF_SECONDS
            never_ran = not alive and (is_brief or bool(error) or event == _EXCEPTION)
            if never_ran and not (time[4:5] == "-" and time <= header[2]):
                failures.append((error or _said(body) or title, node))
            else:
                failures = []
            executing, alive, error, node = "", False, "", ""
    if len(failures) < IN_A_ROW or (executing and not error and int(header[1]) >= STARTING_SECONDS):
        return None
    return Setback(printable(failures[-1][0][:600]), tuple(sorted({node for _, node in failures if node})))


def _seconds(time: str) -> int:
    """Into its day."""
    hours, minutes, seconds = map(int, time[-8:].split(":"))
    return (hours * 60 + minutes) * 60 + seconds


def _said(body: str) -> str:
    """Without the usage figures, the slot and its scratch folder, which differ from one try to the next."""
    lines = [line.strip() for line in body.partition("Partitionable Resources")[0].splitlines()]
    noise = re.compile(r"\(\d\) |Usr \d|[\d.]+ +- |Code \d+ Subcode")
    text = " ".join(line for line in lines if line and not noise.match(line))
    return re.sub(r"/dir_\d+", "/dir_N", re.sub(r"^(?:Reason: )?Error from \S+: ", "", text))
