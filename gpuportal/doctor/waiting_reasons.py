"""A scheduler's reason for leaving a job in the queue, in plain words."""

import re
from dataclasses import dataclass

WAIT, NO_MATCH, LIMIT = "queue-wait", "no-match", "qos-limit"
ACCOUNT, PARTITION = "invalid-account", "invalid-partition"


@dataclass(frozen=True)
class Reason:
    """`lasts`: waiting will not help. `about_machines`: other machines, or less of them, could."""

    cause: str
    meaning: str
    advice: str = ""
    lasts: bool = False
    about_machines: bool = False


_STAFF = "If it lasts, tell the site's staff."
_OTHER_ACCOUNT = "Give a Slurm account that is yours, or ask the site's staff for access."
_OTHER_QOS = "Give a QOS that your account and this partition allow, or none."
_NEW_RESERVATION = "Submit it again without the reservation, or with another."
_OTHER_POOL = "Choose another pool, or ask the site's staff when it reopens."


def _machines(meaning: str, advice: str = "") -> Reason:
    return Reason(WAIT, meaning, advice, about_machines=True)


def _misfit(cause: str, meaning: str, advice: str) -> Reason:
    return Reason(cause, meaning, advice, lasts=True, about_machines=True)


# By the start of the scheduler's text, in lower case. The first that fits counts.
_KNOWN = {
    "none": _machines("Slurm has not yet tried to start this job."),
    "priority": _machines(
        "Jobs with a higher priority are ahead of this one.", "A shorter time limit lets Slurm fit it in between them."
    ),
    "resources": _machines("The machines that match this job are busy."),
    "reqnodenotavail, reserved for maintenance": _machines("This job could not end before a maintenance window."),
    "reqnodenotavail, may be reserved": _machines("The nodes that match this job are reserved for other jobs."),
    "reqnodenotavail": _machines("The nodes that match this job are down, drained or reserved.", _STAFF),
    "nodes required for job are down": _machines(
        "The nodes that match this job are down, drained, or kept for partitions with a higher priority."
    ),
    "nodedown": _machines("A node that this job needs is down.", _STAFF),
    "constraints": _machines("No node with the features that this job asks for is available just now."),
    "badconstraints": _misfit(NO_MATCH, "No node has all that this job asks for.", "Ask for less."),
    "partitiontimelimit": _misfit(
        LIMIT, "This job asks for more time than its partition allows.", "Ask for less time. It resumes by itself."
    ),
    "partitionnodelimit": Reason(
        LIMIT,
        "This job asks for a number of nodes that its partition does not allow, or does not have in service.",
        "Change the number of nodes, or choose another pool.",
        about_machines=True,
    ),
    "maxmemperlimit": _misfit(
        LIMIT, "This job asks for more memory than is allowed for a CPU or a node.", "Ask for less, or for more CPUs."
    ),
    "partitionconfig": _misfit(
        NO_MATCH, "This job asks for more than its partition has or allows.", "Ask for less, or choose another pool."
    ),
    "partitiondown": Reason(PARTITION, "This job's partition is down.", _OTHER_POOL, about_machines=True),
    "partitioninactive": Reason(PARTITION, "This job's partition is inactive.", _OTHER_POOL, about_machines=True),
    "invalidaccount": Reason(ACCOUNT, "Slurm does not accept this job's account.", _OTHER_ACCOUNT),
    "accountnotallowed": Reason(ACCOUNT, "This job's account may not use its partition.", _OTHER_ACCOUNT, lasts=True),
    "job's account not permitted": Reason(
        ACCOUNT, "This job's account may not use its partition.", _OTHER_ACCOUNT, lasts=True
    ),
    "invalidqos": Reason(LIMIT, "Slurm does not accept this job's QOS.", _OTHER_QOS, lasts=True),
    "qosnotallowed": Reason(LIMIT, "This job's QOS is not allowed here.", _OTHER_QOS, lasts=True),
    "job's qos not permitted": Reason(LIMIT, "This job's QOS is not allowed here.", _OTHER_QOS, lasts=True),
    "qosusagethreshold": Reason(
        LIMIT, "Your account has used more than its share for this QOS.", "Wait for that to fade, or give another QOS."
    ),
    "accountingpolicy": Reason(LIMIT, "A limit on your account or QOS keeps this job waiting.", _STAFF),
    "jobarraytasklimit": Reason(LIMIT, "As many tasks of this job's array are running as it allows."),
    "reservationdeleted": Reason(NO_MATCH, "This job's reservation no longer exists.", _NEW_RESERVATION, lasts=True),
    "reservationinvalid": Reason(NO_MATCH, "This job cannot use its reservation.", _NEW_RESERVATION, lasts=True),
    "reservation": _machines("This job's reservation has not begun, or is full."),
    "dependencyneversatisfied": Reason(
        NO_MATCH, "This job depends on another, which did not end as required.", "Submit it again.", lasts=True
    ),
    "dependency": Reason(WAIT, "This job waits for another job."),
    "deadline": Reason(NO_MATCH, "This job cannot end before its deadline.", "Ask for less time.", lasts=True),
    "begintime": Reason(WAIT, "This job may not start yet. Slurm delays a job after each requeue."),
    "cleaning": Reason(WAIT, "Slurm is still clearing up after this job's last start.", _STAFF),
    "prolog": Reason(WAIT, "The site's script that prepares a node is still running.", _STAFF),
    "licenses": Reason(WAIT, "The licences that this job needs are in use."),
    "burstbufferoperation": Reason(WAIT, "The burst buffer failed for this job.", _STAFF),
    "burstbufferresources": Reason(WAIT, "The burst buffer has no room for this job."),
    "burstbufferstagein": Reason(WAIT, "This job's files are being copied to the burst buffer."),
    "fedjoblock": Reason(WAIT, "The federation's clusters have not yet agreed which of them takes this job."),
    "frontenddown": Reason(WAIT, "The node that launches jobs is down.", _STAFF),
    "power": Reason(WAIT, "The cluster is at its limit for electric power."),
    "scheddefer": Reason(WAIT, "Slurm has put off looking at this job until its next pass."),
    "jobheld": Reason(WAIT, "This job is held.", "Have it released."),
    "jobholdmaxrequeue": Reason(WAIT, "This job has been requeued as often as Slurm allows.", "Submit it again."),
    "joblaunchfailure": Reason(WAIT, "This job's last start could not be launched.", _STAFF),
    "systemfailure": Reason(WAIT, "A fault of the cluster ended this job's last start.", _STAFF),
    "inactivelimit": Reason(WAIT, "Slurm ended this job's last start for being inactive."),
    "nonzeroexitcode": Reason(WAIT, "This job's last start failed, and Slurm has queued it again."),
    "raisedsignal": Reason(WAIT, "A signal ended this job's last start, and Slurm has queued it again."),
    "outofmemory": Reason(WAIT, "This job's last start ran out of memory, and Slurm has queued it again."),
    "timelimit": Reason(WAIT, "This job's last start ran out of time, and Slurm has queued it again."),
    # HTCondor's.
    "insufficient priority": _machines("Users with a better priority are ahead of this job."),
    "fair share exceeded": Reason(WAIT, "Your jobs already have your share of the pool."),
    "submitter limit": Reason(WAIT, "Your jobs already have your share of the pool."),
    "group quota exceeded": Reason(WAIT, "Your group's jobs already have its share of the pool."),
    "concurrency limit": Reason(WAIT, "As many jobs of this kind are running as the pool allows."),
}

# Slurm builds some 170 names of limits from these parts.
_LIMIT = re.compile(r"(?P<owner>qos|association|assoc|(?=max))(?P<kind>grp|max|min|)(?P<rest>[a-z]+)")
_LIMITED = {
    "submit": "queued jobs",
    "job": "running jobs",
    "gres": "GPUs",
    "cpu": "CPUs",
    "mem": "memory",
    "node": "nodes",
    "wall": "time",
    "time": "time",
    "billing": "billing units",
    "energy": "energy",
    "license": "licences",
    "bb": "burst buffer",
}


def explain(said: str) -> Reason | None:
    """None for a reason that says nothing, or is not known here."""
    text = said.strip().lower()
    known = next((reason for start, reason in _KNOWN.items() if text.startswith(start)), None)
    return known or _limit(text)


def _limit(text: str) -> Reason | None:
    if not (found := _LIMIT.match(text)):
        return None
    rest = found["rest"]
    owner = "your Slurm account" if found["owner"].startswith("assoc") else "its QOS"
    what = next((words for start, words in _LIMITED.items() if rest.startswith(start)), "resources")
    over_time = f"{what} multiplied by time" if "minutes" in rest else what
    if found["kind"] == "min":
        advice = "Ask for more, or choose another pool or QOS."
        return Reason(LIMIT, f"This job is below the minimum on {what} that {owner} sets.", advice, lasts=True)
    if scope := re.search(r"per(job|node)", rest):
        meaning = f"This job is over the limit on {over_time} that {owner} sets for one {scope[1]}."
        return Reason(LIMIT, meaning, "Ask for less, or give another QOS or account.", lasts=True)
    if found["kind"] == "grp" and ("minutes" in rest or what == "time") and "runminutes" not in rest:
        meaning = f"What is left of the allowance of {over_time} for {owner} does not cover this job."
        return Reason(LIMIT, meaning, "Ask for less time, give another account, or ask the site's staff for more.")
    yours = "peruser" in rest or (found["owner"], found["kind"]) == ("assoc", "max")
    whose = "your jobs" if yours else "your account's jobs" if "peraccount" in rest else "all its jobs together"
    meaning = f"Starting this job would pass the limit on {over_time} that {owner} sets for {whose}."
    return Reason(LIMIT, meaning, "It starts when enough of those have ended, unless it is over the limit by itself.")
