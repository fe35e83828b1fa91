"""An account's one connection, together with the lease that allows its use."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet

from clusters.leases import Lease
from clusters.models import Account, Cluster
from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.folders import JobFolders
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.ssh import SshTransport
from gpuportal.schedulers.transport import Transport
from jobs.models import Job, Submission
from jobs.transitions import locked


@dataclass(frozen=True)
class Address:
    """All that a connection is made from. When staff change any of it, the loop connects again."""

    scheduler: str
    setup: str
    transport: str
    host: str
    port: int
    host_key: str
    username: str
    key_file: str

    @classmethod
    def of(cls, account: Account) -> "Address":
        cluster = account.cluster
        place = (cluster.transport, cluster.host, cluster.port, cluster.host_key)
        return cls(cluster.scheduler, cluster.setup, *place, account.username, account.key_file)

    def connect(self) -> Transport:
        if self.transport == Cluster.Transport.LOCAL:
            return LocalTransport()
        # Unlike Path's, this leaves an unknown user's ~ alone, and the login then names the missing file.
        key_file = Path(os.path.expanduser(self.key_file))  # noqa: PTH111
        return SshTransport(self.host, self.port, self.username, key_file, self.host_key, settings.LOGIN_RETRY_SECONDS)


class Link:
    def __init__(self, lease: Lease, address: Address) -> None:
        self.lease = lease
        self.address = address
        self._transport = address.connect()
        self.folders = JobFolders(self._transport)
        self.scheduler = SCHEDULERS[address.scheduler](self._transport, address.setup)
        self.scheduler.settle_seconds = settings.SUBMIT_SETTLE_SECONDS

    @property
    def refusal(self) -> str:
        return self._transport.refusal

    def close(self) -> None:
        self._transport.close()

    def listed(self) -> QuerySet[Submission]:
        """The account's submissions that the scheduler has taken, and that are still watched."""
        return Submission.objects.filter(account=self.lease.account_id, closed=False).exclude(scheduler_id="")

    def sees(self, submission: Submission) -> bool:
        """Whether its job folder can be read just now."""
        with contextlib.suppress(Refused):
            return self.folders.read(submission.folder, "spec.json", 1) is not None
        return False

    @contextlib.contextmanager
    def changing(self, submission: Submission) -> Iterator[Job]:
        """Bring the submission up to date, and save it and its job at the end. No remote call belongs in here."""
        with self.lease.held(), locked(submission.job_id) as job:
            submission.refresh_from_db()
            submission.job = job
            yield job
            submission.save()
