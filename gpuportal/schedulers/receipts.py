"""The record of a submit in the job folder: a numbered marker before each attempt, and a receipt after it."""

import re
from dataclasses import dataclass

from gpuportal.schedulers.values import Handle, Request

ALREADY_ATTEMPTED = 97
NOT_BEGUN = 98
ROOM_BYTES = 16 << 10


@dataclass(frozen=True)
class Trace:
    """`receipt` is what the submit command printed, or what the job itself left behind."""

    attempts: int
    seconds_ago: float | None
    receipt: str


def folder(submission: Request | Handle) -> str:
    """Relative to the job folder."""
    return f"submits/{submission.token}"


def receipt(submission: Request | Handle) -> str:
    return f"{folder(submission)}/receipt"


def submit(request: Request, command: str, attempt: int) -> str:
    """A script that runs `command` in the job folder, unless this attempt has been made. Prints the receipt."""
    marker = f"{folder(request)}/attempt-{attempt}"
    # A file holds the receipt's room meanwhile, so that a full disk shows before the scheduler has the job.
    room = f"{folder(request)}/room"
    # Of any number of processes, on any hosts, only one makes a folder.
    return f"""
        cd -P -- {request.folder} || exit {NOT_BEGUN}
        [ -s {receipt(request)} ] && exit {ALREADY_ATTEMPTED}
        if ! said=$({{ LC_ALL=C head -c {ROOM_BYTES} /dev/zero > {room} && LC_ALL=C mkdir {marker}; }} 2>&1); then
            rm -f {room}
            [ -e {marker} ] && exit {ALREADY_ATTEMPTED}
            echo "$said"
            exit {NOT_BEGUN}
        fi
        answer=$({command} </dev/null)
        status=$?
        rm -f {room}
        [ $status = 0 ] || exit $status
        printf '%s\\n' "$answer" >> {receipt(request)}
        printf '\\n%s\\n' "$answer"
    """


def withdraw(request: Request, attempt: int) -> str:
    """A script that forgets an attempt which the scheduler has refused."""
    return f"cd {request.folder}/{folder(request)} && rm -f receipt && rmdir attempt-{attempt}"


def inspect(request: Request, evidence: tuple[str, ...]) -> str:
    """A script for `parse`. The age is by the login node's clock, which need not agree with the portal's."""
    return f"""
        cd {request.folder}/{folder(request)} 2>/dev/null || exit 0
        count=0
        while [ -e attempt-$((count + 1)) ]; do count=$((count + 1)); done
        [ $count = 0 ] || echo "attempts $count $(($(date +%s) - $(stat -c %Y attempt-$count)))"
        for file in {" ".join(evidence)}; do
            if [ -f $file ]; then head -c 4096 $file; echo; fi
        done
    """


def parse(text: str) -> Trace:
    if attempts := re.match(r"attempts (\d{1,9}) (-?\d{1,18})\n", text):
        return Trace(int(attempts[1]), max(0.0, float(attempts[2])), text[attempts.end() :])
    return Trace(0, None, text)
