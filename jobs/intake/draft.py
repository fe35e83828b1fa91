"""A checked request, and the job that is made or resumed from it."""

import dataclasses
import hashlib
import re
from dataclasses import dataclass
from secrets import randbelow
from typing import Any

from django.db import transaction

from clusters.models import Account, Environment, Pool
from gpuportal.runner.protection import Protection
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.values import Request
from jobs import actions, checkpoints, submissions, trials
from jobs.datasets.choosing import Data
from jobs.intake import forecasting
from jobs.intake.code import Code
from jobs.intake.origins import Origin
from jobs.intake.placement import Placement, Resources
from jobs.intake.wishes import Wishes
from jobs.models import Blob, Event, Input, Job, OriginFile
from jobs.secrets import sending as secrets
from jobs.states import State
from jobs.transitions import locked, move, record

# What the timeline mentions when a resume changes it.
_CHANGES = {
    "code_hash": "other code",
    "entry": "another entry point",
    "arguments": "other arguments",
    "variables": "other variables",
    "site_options": "other site options",
    "datasets": "other datasets",
    "nodes": "{} nodes",
    "gpus": "{} GPUs",
    "cpus": "{} CPUs",
    "memory_mb": "{:,} MB of memory",
    "disk_mb": "{:,} MB of disk",
    "minutes": "another time limit",
}
_DECIDE_PROTECTION = ("code_hash", "entry", "arguments", "variables")


@dataclass(frozen=True)
class Saving:
    """What is saved, kept and brought back."""

    checkpoint_epochs: int | None
    checkpoint_minutes: float | None
    keep_checkpoints: int
    sync_checkpoints: str
    outputs: list[str]


@dataclass(frozen=True)
class Draft:
    """Only a draft made for a preview may have no code."""

    owner_id: int
    name: str
    code: Code | None
    arguments: list[str]
    variables: dict[str, str]
    secrets: list[str]
    data: Data
    trial: trials.Plan | None
    origin: Origin | None
    account: Account
    environment: Environment
    pools: list[Pool]
    resources: Resources
    placement: Placement
    wishes: Wishes
    saving: Saving
    warnings: list[str]

    def preview(self) -> str:
        return SCHEDULERS[self.account.cluster.scheduler].submit_file(self._request())

    def forecast(self) -> Protection | None:
        return forecasting.forecast(self.code.as_scripts()) if self.code else None

    def submit(self) -> Job:
        stored = self._store()
        fields = self._fields(stored)
        origin_files = self.origin.store() if self.origin else {}
        with transaction.atomic():
            job = Job.objects.create(
                owner_id=self.owner_id,
                seed=randbelow(2**31),
                start_from=self.origin.reference if self.origin else "",
                origin_label=self.origin.label if self.origin else "",
                **fields,
            )
            OriginFile.objects.bulk_create(
                OriginFile(job=job, name=name, blob=blob) for name, blob in origin_files.items()
            )
            self._send(job, stored)
            source = f", from {job.origin_label}" if self.origin else ""
            record(job, Event.Kind.REQUEST, f"Created for {self.account.cluster}{source}.")
        return job

    def resume(self, job_id: int) -> Job:
        """The job keeps its seed, its origin and its history, and takes everything else from here."""
        stored = self._store()
        fields = self._fields(stored)
        with locked(job_id) as job:
            actions.check_resumable(job)
            changes = [
                text.format(fields[name]) for name, text in _CHANGES.items() if fields[name] != getattr(job, name)
            ]
            if any(fields[name] != getattr(job, name) for name in _DECIDE_PROTECTION):
                job.protection, job.saves = {}, ""
            for name, value in fields.items():
                setattr(job, name, value)
            job.findings = []
            checkpoints.look_again(job.artifacts.all())
            job.inputs.all().delete()
            self._send(job, stored)
            text = f"Resuming on {job.cluster}" + (f", with {', '.join(changes)}." if changes else ".")
            if job.start_count and not checkpoints.of(job).exists():
                text += " No checkpoint is known, so it starts from the beginning unless one turns up."
            move(job, State.SUBMITTING, text)
        return job

    def _store(self) -> dict[str, Blob]:
        assert self.code
        return {upload.name: upload.store() for upload in self.code.files}

    def _fields(self, stored: dict[str, Blob]) -> dict[str, Any]:
        assert self.code
        code, project = self.code, self.code.project
        return {
            "name": self.name or default_name(project.name if project else "", code.entry.text),
            "entry": code.entry.text,
            "command": list(code.entry.command),
            "project": project and project.store(),
            "project_name": project.name if project else "",
            "is_shell": code.is_shell,
            "arguments": self.arguments,
            "variables": self.variables,
            "secrets": self.secrets,
            "datasets": self.data.records,
            "is_trial": self.trial is not None,
            "trial": {},
            "site_options": self.wishes.asked.given(),
            "code_hash": _code_hash(stored),
            "warnings": self.warnings,
            "forecast": forecasting.forecast(code.as_scripts()).event_fields(),
            "account": self.account,
            "environment": self.environment.name,
            "pools": [pool.name for pool in self.pools],
            "job_length": self.placement.job_length,
            **dataclasses.asdict(self.resources),
            **dataclasses.asdict(self.saving),
        }

    def _send(self, job: Job, stored: dict[str, Blob]) -> None:
        assert self.code
        unpacked = self.code.unpacked
        Input.objects.bulk_create(
            Input(job=job, name=name, blob=blob, unpacked=name in unpacked) for name, blob in stored.items()
        )
        submissions.add(job, self._request())

    def _request(self) -> Request:
        """With a stand-in for the token and the folder."""
        request = Request(
            token="0" * 32,
            folder=submissions.folder_for(self.account, "ID", "0" * 32),
            flags=self.placement.flags,
            partitions=self.wishes.partitions,
            site=self.wishes.sent,
            transfers=(*self.data.transfers, *secrets.transfers(self.account, self.secrets)),
            **dataclasses.asdict(self.resources),
        )
        request = self.environment.activate(request)
        return self.trial.shorten(request) if self.trial else request


def default_name(project: str, entry: str) -> str:
    return (re.sub(r"(?i)(\.tar)?\.\w+$", "", project) or entry)[:255]


def _code_hash(files: dict[str, Blob]) -> str:
    """A lone script's SHA-256. For several files, the SHA-256 of what `sha256sum` prints for them, sorted by name."""
    if len(files) == 1:
        return next(iter(files.values())).sha256
    return hashlib.sha256("".join(f"{files[name].sha256}  {name}\n" for name in sorted(files)).encode()).hexdigest()
