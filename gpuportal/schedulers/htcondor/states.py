"""Read jobs' states from ClassAds in JSON and from event logs."""

import json
import re
import time
from dataclasses import dataclass
from typing import Any

from gpuportal.schedulers import launcher
from gpuportal.schedulers.base import Listing
from gpuportal.schedulers.errors import Unreachable
from gpuportal.schedulers.exchange import printable
from gpuportal.schedulers.flags import TOKEN_ATTRIBUTE
from gpuportal.schedulers.htcondor.submit_file import DURATION_HOLDS, EXECUTE_DURATION, MOST_HOLDS, WITHDRAWN_ATTRIBUTE
from gpuportal.schedulers.values import Cause, Phase, Status

_TIMES = ("ServerTime", "EnteredCurrentStatus", "TransferOutFinished", "LastVacateTime")
ATTRIBUTES = (
    *_TIMES,
    *(
        TOKEN_ATTRIBUTE,
        "ClusterId",
        "JobStatus",
        "RemoteHost",
        WITHDRAWN_ATTRIBUTE,
        "NumHolds",
        "NumShadowStarts",
        "SuccessCheckpointExitCode",
    ),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "RemoveReason", "ExitCode", "ExitBySignal", "ExitSignal"),
)

SHADOW_SECONDS = 30  # for the schedd to note that a job has left its node
LONGEST_VACATE_SECONDS = 7200

_IDLE, _RUNNING, _REMOVED, _COMPLETED, _HELD, _SENDING_OUTPUT, _SUSPENDED = range(1, 8)
_TRANSFER_HOLDS = (12, 13, 36)  # of outputs, inputs and checkpoints
_POLICY_HOLDS = (3, 21, 26, 34)
_POLICY_SUBCODES = {102: Cause.MEMORY, 104: Cause.DISK}
_POLICY_WORDS = {"memory": Cause.MEMORY, "disk": Cause.DISK, "duration": Cause.TIME}


@dataclass(frozen=True)
class Standing:
    """How far a job in the queue is on its way out. A job that is neither active nor parked needs only time."""

    active: bool  # idle or running
    parked: bool  # held, and gone from its node
    on_node: bool
    withdrawals: int  # the value of WITHDRAWN_ATTRIBUTE


def parse_standings(text: str) -> dict[tuple[str, str], Standing]:
    return {
        _key(ad): Standing(
            active=_number(ad, "jobstatus") in (_IDLE, _RUNNING, _SENDING_OUTPUT, _SUSPENDED),
            parked=_number(ad, "jobstatus") == _HELD and not _is_on_node(ad),
            on_node=_is_on_node(ad),
            withdrawals=_number(ad, WITHDRAWN_ATTRIBUTE.lower()) or 0,
        )
        for ad in _ads(text)
    }


def _is_on_node(ad: dict[str, Any]) -> bool:
    """A schedd that dies while a held job is leaving its node never clears that job's RemoteHost."""
    if not _text(ad, "remotehost") or _number(ad, "jobstatus") != _HELD:
        return bool(_text(ad, "remotehost"))
    times = [ad.get(name.lower()) for name in _TIMES]
    now, held, returned, vacated = (each if isinstance(each, int) else 0 for each in times)
    now = now or int(time.time())
    has_left = held <= returned <= vacated < now - SHADOW_SECONDS or held < now - LONGEST_VACATE_SECONDS
    return not (held and has_left)


def parse_queue(text: str) -> Listing:
    return {_key(ad): _queued(ad) for ad in _ads(text)}


def parse_tries(text: str) -> dict[tuple[str, str], int]:
    """How often each job has been given a slot."""
    return {_key(ad): _number(ad, "numshadowstarts") or 0 for ad in _ads(text)}


def parse_history(text: str) -> Listing:
    return {_key(ad): status for ad in _ads(text) if (status := _ended(ad))}


def parse_id(receipt: str) -> str | None:
    """From the output of `condor_submit -terse`, or from a submit event."""
    found = re.search(r"^(\d{1,18})\.0 - \1\.0$|^000 \(0*(\d{1,18})\.0+\.0+\)", receipt, re.MULTILINE | re.ASCII)
    return (found[1] or found[2]) if found else None


def parse_ending(events: str, job_id: str) -> Status | None:
    """How the job ended, if the end of its event log tells."""
    pattern = rf"^(005|009) \(0*{job_id}\.0+\.0+\).*\n((?:[ \t].*\n|\n)*)\.\.\.$"
    endings = re.findall(pattern, events, re.MULTILINE)
    if not endings:
        return None
    event, body = endings[-1]
    if event == "009":
        return Status(Phase.ENDED, Cause.CANCELLED, printable(body.partition("\n")[0]))
    if found := re.search(r"termination \((return value|signal) (\d{1,3})\)", body):
        return _killed(int(found[2])) if found[1] == "signal" else _exited(int(found[2]))
    return None


def _ads(text: str) -> list[dict[str, Any]]:
    try:
        ads = json.loads(text, strict=False) if text.strip() else []  # with no match it prints nothing, not []
    except (ValueError, RecursionError) as error:
        raise Unreachable(f"HTCondor's answer is not JSON: {printable(text[:200])}") from error
    if not isinstance(ads, list) or not all(isinstance(ad, dict) for ad in ads):
        raise Unreachable(f"HTCondor's answer is not a list of jobs: {printable(text[:200])}")
    return [{name.lower(): value for name, value in ad.items()} for ad in ads]  # ClassAds ignore letter case


def _key(ad: dict[str, Any]) -> tuple[str, str]:
    return str(ad.get(TOKEN_ATTRIBUTE.lower())), str(ad.get("clusterid"))


def _queued(ad: dict[str, Any]) -> Status:
    state = _number(ad, "jobstatus")
    node = _text(ad, "remotehost").rpartition("@")[2] if _is_on_node(ad) else ""
    # The submit files that lack this attribute did not have a job go on after its time limit.
    requeues = True if _number(ad, "successcheckpointexitcode") else None
    if _number(ad, WITHDRAWN_ATTRIBUTE.lower()):
        return Status(Phase.UNKNOWN, reason="It is being withdrawn", node=node)
    if state == _IDLE:
        return Status(Phase.QUEUED, requeues=requeues)
    if state in (_RUNNING, _SENDING_OUTPUT):
        return Status(Phase.RUNNING, node=node, requeues=requeues)
    # A job shows as held while it is still leaving its node, and may write until it has.
    if state != _HELD or node:
        return Status(Phase.UNKNOWN, node=node)
    if requeues and _releases_itself(ad):
        return Status(Phase.QUEUED, reason=_text(ad, "holdreason"), requeues=True)
    return Status(Phase.HELD, _hold_cause(ad), _text(ad, "holdreason"))


def _releases_itself(ad: dict[str, Any]) -> bool:
    """As the submit file's periodic_release."""
    code, subcode = _number(ad, "holdreasoncode"), _number(ad, "holdreasonsubcode")
    is_duration = code in DURATION_HOLDS or (code, subcode) == (3, EXECUTE_DURATION)
    return is_duration and (_number(ad, "numholds") or 0) < MOST_HOLDS


def _hold_cause(ad: dict[str, Any]) -> Cause:
    code, subcode = _number(ad, "holdreasoncode"), _number(ad, "holdreasonsubcode")
    if code in DURATION_HOLDS:
        return Cause.TIME
    if code in _TRANSFER_HOLDS:
        return Cause.FAULT
    if code not in _POLICY_HOLDS:
        return Cause.OTHER
    if subcode in _POLICY_SUBCODES:
        return _POLICY_SUBCODES[subcode]
    # A policy in the submit file, or a site's own, has no standard subcode.
    reason = _text(ad, "holdreason").lower()
    return next((cause for word, cause in _POLICY_WORDS.items() if word in reason), Cause.OTHER)


def _ended(ad: dict[str, Any]) -> Status | None:
    state = _number(ad, "jobstatus")
    if state == _REMOVED:
        return Status(Phase.ENDED, Cause.CANCELLED, _text(ad, "removereason"))
    if state != _COMPLETED:
        return None
    if ad.get("exitbysignal") is True and (signal := _number(ad, "exitsignal")):
        return _killed(signal)
    return _exited(_number(ad, "exitcode"))


def _exited(code: int | None) -> Status:
    return Status(Phase.ENDED, launcher.cause(code), exit_code=code)


def _killed(signal: int) -> Status:
    return Status(Phase.ENDED, Cause.EVICTED, f"Killed by signal {signal}", 128 + signal)


def _number(ad: dict[str, Any], name: str) -> int | None:
    value = ad.get(name)
    return value if type(value) is int and abs(value) < 1 << 30 else None


def _text(ad: dict[str, Any], name: str) -> str:
    value = ad.get(name)
    return printable(value[:1000]) if isinstance(value, str) else ""
