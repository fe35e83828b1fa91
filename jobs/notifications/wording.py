"""Each message says what happened, and what to do about it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from django.urls import reverse

from clusters.models import Account
from jobs import units
from jobs.models import Job, Sweep
from jobs.notifications.message import TEST, Message
from jobs.states import State

MOST_FINDINGS = 3
_VERBS = {State.SUCCEEDED: "succeeded", State.FAILED: "failed", State.CANCELLED: "was cancelled", State.HELD: "is held"}
_NEXT_STEPS = {
    State.SUCCEEDED: "Download its model from its page.",
    State.FAILED: "Its page has the whole log. Resume it there once the cause is mended.",
    State.CANCELLED: "Its page has its log and whatever had come back.",
    State.HELD: "It does not run while it is held. Resume it from its page with what it needs, or cancel it.",
}


def of_state(job: Job) -> Message:
    state = State(job.state)
    told = [text for finding in job.findings[:MOST_FINDINGS] for text in _explain(finding, besides=job.reason)]
    is_report = job.is_trial and state != State.CANCELLED
    step = "Its page has the trial's report." if is_report else _NEXT_STEPS[state]
    return _of_job(job, f"job.{state}", _VERBS[state], [job.reason, *told, _progress(job), step])


def of_finding(job: Job, finding: Mapping[str, Any]) -> Message:
    step = f"The job is {job.state}. Its page has the details"
    step += ", and buttons that apply the remedies." if finding.get("remedies") else "."
    return _of_job(job, "job.finding", "has a finding", [*_explain(finding), step], finding=_finding(finding))


def of_staff(job: Job, text: str) -> Message:
    step = "Its page shows where it stands. Ask the portal's staff if the reason is not clear."
    return _of_job(job, "job.staff", "has a note from staff", [text, step])


def within_sweep(message: Message, job: Job) -> Message:
    more = (
        f"It is the first job of sweep {job.sweep_id} with this news. "
        "The others are not told one by one: see the sweep's page."
    )
    return dataclasses.replace(message, paragraphs=[*message.paragraphs, more])


def of_sweep(sweep: Sweep, states: Mapping[str, int]) -> Message:
    ends = (State.SUCCEEDED, State.FAILED, State.CANCELLED)
    tally = ", ".join(f"{states[state]:,} {state}" for state in ends if state in states)
    step = "Compare its jobs and download the best model from its page."
    step = step if State.SUCCEEDED in states else "Its page lists its jobs, and each says why it ended."
    data = {"sweep": {"id": sweep.pk, "name": sweep.name, "count": sum(states.values()), "states": dict(states)}}
    paragraphs = [f"All of its jobs have ended: {tally}.", step]
    return Message(
        "sweep.finished", f"Sweep {sweep.pk} has finished", sweep.name, paragraphs, sweep.get_absolute_url(), data
    )


def of_sign_in(account: Account, job_count: int, can_sign_in: bool) -> Message:
    jobs = "1 job" if job_count == 1 else f"{job_count:,} jobs"
    paragraphs = [
        f"The login of {account} has dropped, and a new one needs a person. This affects {jobs}.",
        "What is on the cluster keeps running. Until the sign-in, nothing is submitted, followed or brought back.",
        "Sign in again on the account's page."
        if can_sign_in
        else "It is shared, so ask the portal's staff to sign in.",
    ]
    path = account.get_absolute_url() if can_sign_in else reverse("clusters:list")
    data = {"account": {"cluster": account.cluster.name, "username": account.username, "jobs": job_count}}
    return Message("account.sign_in", "A cluster needs a sign-in", account.cluster.name, paragraphs, path, data)


def of_test() -> Message:
    paragraphs = ["You asked for this test, and it has arrived. News of your jobs will come the same way."]
    return Message(TEST, "A test from gpuportal", "", paragraphs, reverse("notifications:page"))


def _of_job(job: Job, type_: str, verb: str, paragraphs: list[str], **more: Any) -> Message:
    fields = ("id", "name", "state", "reason", "exit_code", "epoch", "epochs")
    facts = {name: getattr(job, name) for name in fields}
    facts |= {"cluster": job.cluster.name, "sweep": job.sweep_id, "findings": [*map(_finding, job.findings)]}
    headline = f"{'Trial run' if job.is_trial else 'Job'} {job.pk} {verb}"
    return Message(type_, headline, job.name, paragraphs, job.get_absolute_url(), {"job": facts, **more})


def _finding(finding: Mapping[str, Any]) -> dict[str, Any]:
    return {name: finding.get(name, "") for name in ("cause", "fatal", "title", "evidence", "advice")}


def _explain(finding: Mapping[str, Any], besides: str = "") -> list[str]:
    """A job's reason often says the same already."""
    parts = dict.fromkeys(finding.get(name, "") for name in ("title", "evidence", "advice"))
    return [part for part in parts if part.rstrip(".") not in besides]


def _progress(job: Job) -> str:
    text = f"It was submitted to {job.cluster} {units.duration(job.elapsed_seconds)} ago"
    if job.epoch:
        text += f", and reached epoch {job.epoch}" + (f" of {job.epochs}" if job.epochs else "")
    metrics = [f"{name} {value:.4g}" for name, value in job.metrics.items() if isinstance(value, int | float)]
    return f"{text}." + (f" Its last metrics: {', '.join(metrics[:6])}." if metrics else "")
