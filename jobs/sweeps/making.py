"""Make all of a sweep's jobs, or none."""

import dataclasses
import shlex
from collections.abc import Callable
from secrets import randbelow

from django.db import connection, models

from gpuportal.schedulers.values import Request
from jobs import admission, submissions
from jobs.intake.draft import Draft
from jobs.models import Event, Input, Job, OriginFile, Sweep
from jobs.quotas import gate
from jobs.sweeps.plans import Plan
from jobs.sweeps.spelling import Words
from jobs.transitions import record


def submit_or_try(draft: Draft, plan: Plan) -> Sweep | Job:
    """A trial run tries the first of the jobs, and makes no sweep."""
    return dataclasses.replace(draft, arguments=plan.arguments()[0]).submit() if draft.trial else submit(draft, plan)


def submit(draft: Draft, plan: Plan, claim: Callable[[Sweep], object] = lambda sweep: None) -> Sweep:
    """`claim` runs in the transaction that makes the sweep, and undoes it by raising."""
    mould, request = draft.mould(), draft.request()
    name = mould.fields["name"]
    shared = {**mould.fields, "warnings": [*draft.warnings, *plan.notes]}
    jobs = [
        Job(**{**shared, "name": _name(name, variation), "arguments": arguments}, seed=randbelow(2**31))
        for variation, arguments in zip(plan.variations, plan.arguments(), strict=True)
    ]
    source = f", from {draft.origin.label}" if draft.origin else ""
    with gate.held():
        mould.check_room()
        sweep = Sweep.objects.create(owner_id=draft.owner_id, name=name, at_once=plan.at_once)
        claim(sweep)
        for job in jobs:
            job.sweep = sweep
        first, *others = jobs
        first.save()
        mould.attach(first)
        submissions.add_first([first], request)
        record(first, Event.Kind.REQUEST, f"Created for {draft.account.cluster}{source}, in {sweep}.")
        admission.hold_back([first])
        if others:
            _make_like(first, others, request)
    return sweep


def _make_like(first: Job, others: list[Job], request: Request) -> None:
    """They begin as the first now stands. Holding each back in turn would keep the database locked for seconds."""
    for job in others:
        job.state, job.reason = first.state, first.reason
    Job.objects.bulk_create(others)
    for model in (Input, OriginFile, Event):
        _copy_rows(model, first)
    submissions.add_first(others, request, first.submissions.get().admitted)


def _copy_rows(model: type[models.Model], first: Job) -> None:
    """To the sweep's other jobs. The database does it, since a project can have thousands of files."""
    quote = connection.ops.quote_name
    columns = [quote(str(field.column)) for field in model._meta.fields if field.name not in ("id", "job")]
    table = model._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} (job_id, {', '.join(columns)}) "
            f"SELECT job.id, {', '.join(f'copied.{column}' for column in columns)} "
            f"FROM {Job._meta.db_table} job CROSS JOIN {table} copied "
            "WHERE job.sweep_id = %s AND job.id <> %s AND copied.job_id = %s ORDER BY job.id, copied.id",
            [first.sweep_id, first.pk, first.pk],
        )


def _name(of_sweep: str, variation: Words) -> str:
    name = f"{of_sweep[:100]} {shlex.join(variation)}".strip()
    return name if len(name) <= 160 else f"{name[:159]}…"
