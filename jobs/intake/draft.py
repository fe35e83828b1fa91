"""A checked request, and the job that is made or resumed from it."""

import dataclasses
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from secrets import randbelow
from typing import Any

from clusters.models import Account, Pool
from gpuportal.runner.protection import Protection
from gpuportal.schedulers import checkouts
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.values import Request
from jobs import actions, admission, checkpoints, submissions, trials
from jobs.datasets.choosing import Data
from jobs.doctoring import examining
from jobs.environments.choosing import AnyEnvironment
from jobs.groups import sharing
from jobs.intake.code import Code, digest
from jobs.intake.git import Repository
from jobs.intake.origins import Origin
from jobs.intake.placement import Placement, Resources
from jobs.intake.wishes import Wishes
from jobs.models import Blob, Event, Group, Input, Job, OriginFile
from jobs.quotas import gate, refusing
from jobs.secrets import sending as secrets
from jobs.states import IllegalMove, State
from jobs.transitions import locked, move, record

# What the timeline mentions when a resume changes it.
_CHANGES = {
    "code_hash": "other code",
    "entry": "another entry point",
    "arguments": "other arguments",
    "variables": "other variables",
    "secrets": "other secrets",
    "site_options": "other site options",
    "datasets": "other datasets",
    "nodes": "{} nodes",
    "gpus": "{} GPUs",
    "cpus": "{} CPUs",
    "memory_mb": "{:,} MB of memory",
    "disk_mb": "{:,} MB of disk",
    "minutes": "another time limit",
    "memory_budget": "another memory budget",
    "pools": "other pools",
}
_DECIDE_PROTECTION = ("code_hash", "entry", "arguments", "variables")


@dataclass(frozen=True)
class Saving:
    """What is saved, kept and brought back. `overridden` has what was asked for, where a pool forced another value."""

    checkpoint_epochs: int | None
    checkpoint_minutes: float | None
    keep_checkpoints: int
    sync_checkpoints: str
    outputs: list[str]
    overridden: dict[str, Any]


@dataclass(frozen=True)
class _Stored:
    """Code whose files are in the portal's store."""

    code: Code
    blobs: dict[str, Blob]

    def fields(self) -> dict[str, Any]:
        code, project, repository = self.code, self.code.project, self.code.repository
        checksums = {name: blob.sha256 for name, blob in self.blobs.items()}
        commit = repository.commit if repository else ""
        return {
            "name": default_name(project.name if project else "", code.entry.text, repository),
            "entry": code.entry.text,
            "command": list(code.entry.command),
            "project": project and project.store(),
            "project_name": project.name if project else "",
            "script_name": code.script_name,
            "git": repository.record() if repository else {},
            "is_shell": code.is_shell,
            "code_hash": "" if repository and not commit else digest(checksums, commit),
            "forecast": code.forecast().event_fields(),
        }

    def attach(self, job: Job) -> None:
        Input.objects.bulk_create(
            Input(job=job, name=name, blob=blob, unpacked=name in self.code.unpacked)
            for name, blob in self.blobs.items()
        )


@dataclass(frozen=True)
class Mould:
    """What any number of jobs are made from, with their files in the store."""

    fields: dict[str, Any]
    origin_files: dict[str, Blob]
    stored: _Stored
    check_room: Callable[[], None]

    def attach(self, job: Job) -> None:
        """Give a job its inputs, and the files that it starts from."""
        self.stored.attach(job)
        OriginFile.objects.bulk_create(
            OriginFile(job=job, name=name, blob=blob) for name, blob in self.origin_files.items()
        )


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
    environment: AnyEnvironment
    pools: list[Pool]
    resources: Resources
    memory_budget: str
    placement: Placement
    wishes: Wishes
    saving: Saving
    warnings: list[str]
    group: Group | None = None

    def preview(self) -> str:
        return SCHEDULERS[self.account.cluster.scheduler].submit_file(self.request())

    def forecast(self) -> Protection | None:
        return self.code.forecast() if self.code else None

    def submit(self, claim: Callable[[Job], object] = lambda job: None) -> Job:
        """`claim` runs in the transaction that makes the job, and undoes it by raising."""
        mould = self.mould()
        with gate.held():
            mould.check_room()
            job = Job.objects.create(seed=randbelow(2**31), **mould.fields)
            claim(job)
            mould.attach(job)
            submissions.add(job, self.request())
            source = f", from {job.origin_label}" if self.origin else ""
            record(job, Event.Kind.REQUEST, f"Created for {self.account.cluster}{source}.")
            admission.enter(job)
        return job

    def resume(self, job_id: int, check: Callable[[Job], object] = actions.check_resumable) -> Job:
        """The job keeps its seed, its origin and its history, and takes everything else from here."""
        if self.trial:
            raise IllegalMove("A job cannot be resumed as a trial run. Make the trial as a new job.")
        stored = self._store()
        fields = self._fields(stored)
        with gate.held(), locked(job_id) as job:
            check(job)
            self._check_room(stored, fields["project"])
            sharing.change(job, self.group)
            fields |= _learnt_by_fetching(job, fields["git"])
            changed = [name for name in _CHANGES if fields[name] != getattr(job, name)]
            moves = self.account.cluster != job.cluster  # where other pools go without saying
            changes = [_CHANGES[name].format(fields[name]) for name in changed if name != "pools" or not moves]
            if any(fields[name] != getattr(job, name) for name in _DECIDE_PROTECTION):
                job.protection, job.saves = {}, ""
            for name, value in fields.items():
                setattr(job, name, value)
            examining.begin_again(job)
            checkpoints.look_again(job.artifacts.all())
            job.inputs.all().delete()
            stored.attach(job)
            submissions.add(job, self.request())
            text = f"Resuming on {job.cluster}" + (f", with {', '.join(changes)}." if changes else ".")
            if job.start_count and not checkpoints.of(job).exists():
                text += " No checkpoint is known, so it starts from the beginning unless one turns up."
            move(job, State.SUBMITTING, text)
            admission.enter(job)
        return job

    def mould(self) -> Mould:
        stored, origin = self._store(), self.origin
        fields = {"owner_id": self.owner_id, **self._fields(stored)}
        if origin:
            fields |= {"start_from": origin.reference, "origin_label": origin.label}
        check_room = functools.partial(self._check_room, stored, fields["project"])
        return Mould(fields, origin.store() if origin else {}, stored, check_room)

    def _check_room(self, stored: _Stored, project: Blob | None) -> None:
        refusing.check_files(self.owner_id, [*stored.blobs.values(), *([project] if project else [])])

    def _store(self) -> _Stored:
        assert self.code
        return _Stored(self.code, {upload.name: upload.store() for upload in self.code.files})

    def _fields(self, stored: _Stored) -> dict[str, Any]:
        return {
            **stored.fields(),
            **({"name": self.name} if self.name else {}),
            "group": self.group,
            "arguments": self.arguments,
            "variables": self.variables,
            "secrets": self.secrets,
            "datasets": self.data.records,
            "is_trial": self.trial is not None,
            "trial": {},
            "site_options": self.wishes.asked.given(),
            "memory_budget": self.memory_budget,
            "warnings": self.warnings,
            "account": self.account,
            "environment": self.environment.name,
            "pools": [pool.name for pool in self.pools],
            "job_length": self.placement.job_length,
            **dataclasses.asdict(self.resources),
            **dataclasses.asdict(self.saving),
        }

    def request(self) -> Request:
        """With a stand-in for the token and the folder."""
        commit = [checkouts.ARCHIVE] if self.code and self.code.repository else []
        request = Request(
            token="0" * 32,
            folder=submissions.folder_for(self.account, "ID", "0" * 32),
            flags=self.placement.flags,
            partitions=self.wishes.partitions,
            site=self.wishes.sent,
            binds=self.data.paths,
            transfers=(*self.data.transfers, *secrets.transfers(self.secrets), *commit),
            **dataclasses.asdict(self.resources),
        )
        request = self.environment.activate(request)
        return self.trial.shorten(request) if self.trial else request


def default_name(project: str, entry: str, repository: Repository | None) -> str:
    return (repository.source.name if repository else re.sub(r"(?i)(\.tar)?\.\w+$", "", project) or entry)[:255]


def _learnt_by_fetching(job: Job, git: dict[str, Any]) -> dict[str, Any]:
    """The fields that a resume's form cannot know, and that still hold."""
    kept: dict[str, Any] = {}
    if job.git and git and git["entry"] == job.git["entry"]:
        kept |= {name: getattr(job, name) for name in ("entry", "command", "is_shell")}
    if job.git and git and git["commit"] and git["commit"] == job.git["commit"]:
        kept["git"] = {**git, "ref": job.git["ref"]}
    return kept
