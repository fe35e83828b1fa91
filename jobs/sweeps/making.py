"""Make all of a sweep's jobs, or none."""

import dataclasses
import shlex
from secrets import randbelow

from django.db import connection, transaction

from jobs import admission, submissions
from jobs.intake.draft import Draft
from jobs.models import Event, Input, Job, OriginFile, Sweep
from jobs.sweeps.plans import Plan
from jobs.sweeps.spelling import Words


def submit_or_try(draft: Draft, plan: Plan) -> Sweep | Job:
    """A trial run tries the first of the jobs, and makes no sweep."""
    return dataclasses.replace(draft, arguments=plan.arguments()[0]).submit() if draft.trial else submit(draft, plan)


def submit(draft: Draft, plan: Plan) -> Sweep:
    mould = draft.mould()
    name = mould.fields["name"]
    shared = {**mould.fields, "warnings": [*draft.warnings, *plan.notes]}
    jobs = [
        Job(**{**shared, "name": _name(name, variation), "arguments": arguments}, seed=randbelow(2**31))
        for variation, arguments in zip(plan.variations, plan.arguments(), strict=True)
    ]
    source = f", from {draft.origin.label}" if draft.origin else ""
    with transaction.atomic():
        sweep = Sweep.objects.create(owner_id=draft.owner_id, name=name, at_once=plan.at_once)
        for job in jobs:
            job.sweep = sweep
        Job.objects.bulk_create(jobs)
        mould.attach(jobs[0])
        _share_inputs(jobs[0])
        OriginFile.objects.bulk_create(
            OriginFile(job=job, name=file, blob=blob) for job in jobs for file, blob in mould.origin_files.items()
        )
        submissions.add_first(jobs, draft.request())
        text = f"Created for {draft.account.cluster}{source}, in {sweep}."
        Event.objects.bulk_create(Event(job=job, kind=Event.Kind.REQUEST, text=text) for job in jobs)
        admission.hold_back(jobs)
    return sweep


def _name(of_sweep: str, variation: Words) -> str:
    name = f"{of_sweep[:100]} {shlex.join(variation)}".strip()
    return name if len(name) <= 160 else f"{name[:159]}…"


def _share_inputs(first: Job) -> None:
    """Copy its rows to the sweep's other jobs. The database does it, since a project can have thousands."""
    inputs, jobs = Input._meta.db_table, Job._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {inputs} (job_id, name, blob_id, unpacked) "
            f"SELECT job.id, file.name, file.blob_id, file.unpacked FROM {jobs} job CROSS JOIN {inputs} file "
            "WHERE job.sweep_id = %s AND job.id <> %s AND file.job_id = %s ORDER BY job.id, file.id",
            [first.sweep_id, first.pk, first.pk],
        )
