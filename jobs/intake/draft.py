"""A checked request, and the job made from it."""

import dataclasses
import hashlib
import posixpath
import secrets
from dataclasses import dataclass

from django.db import transaction

from clusters.models import Account, Environment, Pool
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.values import Request
from jobs import hints
from jobs.intake.placement import Placement, Resources
from jobs.intake.uploads import Upload
from jobs.models import Blob, Event, Input, Job
from jobs.transitions import record


@dataclass(frozen=True)
class Draft:
    """`files` begins with the script. Only a draft made for a preview may have none."""

    owner_id: int
    name: str
    files: list[Upload]
    arguments: list[str]
    account: Account
    environment: Environment
    pools: list[Pool]
    resources: Resources
    placement: Placement
    checkpoint_epochs: int | None
    checkpoint_minutes: float | None
    warnings: list[str]

    def preview(self) -> str:
        return self._submit_file(self._request("ID", "0" * 32))

    def submit(self) -> Job:
        stored = {upload.name: upload.store() for upload in self.files}
        with transaction.atomic():
            job = Job.objects.create(
                owner_id=self.owner_id,
                name=self.name or self.files[0].name,
                entry=self.files[0].name,
                arguments=self.arguments,
                code_hash=_code_hash(stored),
                seed=secrets.randbelow(2**31),
                warnings=self.warnings,
                account=self.account,
                environment=self.environment.name,
                pools=[pool.name for pool in self.pools],
                job_length=self.placement.job_length,
                checkpoint_epochs=self.checkpoint_epochs,
                checkpoint_minutes=self.checkpoint_minutes,
                **dataclasses.asdict(self.resources),
            )
            Input.objects.bulk_create(Input(job=job, name=name, blob=blob) for name, blob in stored.items())
            request = self._request(str(job.pk), secrets.token_hex(16))
            options = dataclasses.asdict(request)
            job.submissions.create(
                account=self.account,
                token=options.pop("token"),
                folder=options.pop("folder"),
                options=options,
                submit_file=self._submit_file(request),
            )
            record(job, Event.Kind.REQUEST, f"Created for {self.account.cluster}.")
            hints.wake(job.account_id)
        return job

    def _request(self, label: str, token: str) -> Request:
        return Request(
            token=token,
            # The token keeps apart the jobs of two portals that use one account.
            folder=posixpath.join(self.account.work_root, f"{label}-{token[:12]}"),
            flags=self.placement.flags,
            partitions=self.placement.partitions,
            setup=self.environment.setup,
            python=self.environment.python,
            **dataclasses.asdict(self.resources),
        )

    def _submit_file(self, request: Request) -> str:
        return SCHEDULERS[self.account.cluster.scheduler].submit_file(request)


def _code_hash(files: dict[str, Blob]) -> str:
    """A lone script's SHA-256. For several files, the SHA-256 of what `sha256sum` prints for them, sorted by name."""
    if len(files) == 1:
        return next(iter(files.values())).sha256
    return hashlib.sha256("".join(f"{files[name].sha256}  {name}\n" for name in sorted(files)).encode()).hexdigest()
