"""Read jobs' states from squeue and sacct."""

import dataclasses
import re

from gpuportal.schedulers import launcher
from gpuportal.schedulers.base import Listing
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.slurm.submit_file import NAME_PREFIX, OUT_OF_MEMORY
from gpuportal.schedulers.values import Cause, Phase, Status

QUEUE_FORMAT = "JobID:|,State:|,exit_code:|,NodeList:|,Requeue:|,Name:|,Reason:"
ACCOUNTING_FORMAT = "JobIDRaw,State,ExitCode,NodeList,JobName"

# The account's other jobs may have any name, so a line that does not fit is not an error.
_LINE = re.compile(
    rf"^(\d{{1,18}})\|([^|\n]*)\|([^|\n]*)\|([^|\n]*)\|(?:([01])\|)?{NAME_PREFIX}([0-9a-f]+)(?:\|(.*))?$",
    re.MULTILINE | re.ASCII,
)
# Only the ends are listed, so that a state which a later Slurm adds never reads as one.
_ENDS = {
    "COMPLETED": Cause.EXITED,
    "FAILED": Cause.EXITED,
    "CANCELLED": Cause.CANCELLED,
    "TIMEOUT": Cause.TIME,
    "DEADLINE": Cause.OTHER,
    "OUT_OF_MEMORY": Cause.MEMORY,
    "PREEMPTED": Cause.EVICTED,
    "NODE_FAIL": Cause.EVICTED,
    "BOOT_FAIL": Cause.EVICTED,
}
_HOLDS = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_HOLD_REASON = re.compile(r"(?i)^JobHeld|^JobHold|requeued.held|held.state")
_FAULT_REASON = re.compile(r"(?i)launch.?fail|prolog|env.retrieval")
_REQUEUES = {"0": False, "1": True, "": None}
_EMPTY_REASONS = ("None", "NonZeroExitCode")


def parse(text: str) -> Listing:
    """Lines in QUEUE_FORMAT or ACCOUNTING_FORMAT. Of several for one job, the last counts."""
    return {
        (token, job_id): dataclasses.replace(_status(state, exit_code, nodes, reason), requeues=_REQUEUES[requeue])
        for job_id, state, exit_code, nodes, requeue, token, reason in _LINE.findall(text)
    }


def parse_id(receipt: str) -> str | None:
    """From the output of `sbatch --parsable`, which may name a cluster and come with warnings."""
    found = re.search(r"^(\d{1,18})(;\S+)?$", receipt, re.MULTILINE | re.ASCII)
    return found[1] if found else None


def explain_kill(status: Status, output: str) -> Status:
    """A job that was killed ran out of memory if the end of its output says so. Otherwise it was evicted."""
    if found := re.search(OUT_OF_MEMORY, output):
        return dataclasses.replace(status, cause=Cause.MEMORY, reason=found[0])
    return dataclasses.replace(status, cause=Cause.EVICTED, reason="Killed by signal 9")


def _status(described: str, exit_code: str, nodes: str, reason: str) -> Status:
    state = described.partition(" ")[0]  # sacct says "CANCELLED by 1002"
    node = "" if nodes in ("None assigned", "(null)") else printable(nodes)
    reason = "" if reason.strip() in _EMPTY_REASONS else printable(reason)
    if state in _HOLDS or (state == "PENDING" and _HOLD_REASON.search(reason)):
        return Status(Phase.HELD, Cause.FAULT if _FAULT_REASON.search(reason) else Cause.OTHER, reason or state)
    if state == "PENDING":
        return Status(Phase.QUEUED, reason=reason)
    if state == "RUNNING":
        return Status(Phase.RUNNING, node=node)
    if state not in _ENDS:
        return Status(Phase.UNKNOWN, reason=printable(state), node=node)
    if _ENDS[state] is not Cause.EXITED:
        return Status(Phase.ENDED, _ENDS[state], printable(described), node=node)
    code = _exit_code(exit_code)
    cause = Cause.FAULT if _FAULT_REASON.search(reason) else launcher.cause(code)
    return Status(Phase.ENDED, cause, reason, code, node)


def _exit_code(text: str) -> int | None:
    """A wait status, or from Slurm 23.02 on and in sacct "CODE:SIGNAL". Signal N is given as 128+N."""
    found = re.fullmatch(r"(\d{1,5})(?::(\d{1,3}))?", text.strip(), re.ASCII)
    if found is None:
        return None
    first = int(found[1])
    code, signal = (first, int(found[2])) if found[2] else (first >> 8, first & 0x7F)
    return 128 + signal if signal else code
