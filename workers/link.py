"""An account's one connection, together with the lease that allows its use."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from paramiko import PKey

from clusters import sealing
from clusters.leases import Lease
from clusters.models import Account, Cluster
from gpuportal.schedulers import keys
from gpuportal.schedulers.connection import Hop
from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.folders import JobFolders
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.ssh import SshTransport
from gpuportal.schedulers.transport import Transport
from jobs import prepared
from jobs.models import Job, Submission
from jobs.transitions import locked

_SUBMISSION = prepared.Query(lambda pk: Submission.objects.filter(pk=pk))
_TIDY_DUE = prepared.Query(lambda pk: Submission.objects.filter(pk=pk).only("tidy_due"))


@dataclass(frozen=True)
class Address:
    """All that a connection is made from. When any of it changes, the connection ends."""

    transport: str
    login: Hop
    jump: Hop | None
    method: str
    key_file: str
    private_key: str = field(repr=False)
    certificate: str = field(repr=False)
    # These need no new login, which could take a person.
    scheduler: str = field(compare=False)
    setup: str = field(compare=False)
    attended: bool = field(compare=False)

    @classmethod
    def of(cls, account: Account) -> "Address":
        if account.cluster.is_barred:
            raise Refused(Cluster.BARRED)
        cluster, jump_username = account.cluster, account.jump_username or account.username
        jump = Hop(cluster.jump_host, cluster.jump_port, jump_username, account.pinned_key(is_jump=True))
        return cls(
            transport=cluster.transport,
            login=Hop(cluster.host, cluster.port, account.username, account.pinned_key()),
            jump=jump if jump.host else None,
            method=account.method,
            key_file=account.key_file,
            private_key=account.private_key,
            certificate=account.certificate,
            scheduler=cluster.scheduler,
            setup=cluster.setup,
            attended=account.attended or account.state != Account.State.CONNECTED,
        )

    def connect(self) -> Transport:
        staffs = self.method == Account.Method.FILE
        if self.transport == Cluster.Transport.LOCAL and staffs:
            return LocalTransport()
        # Unlike Path's, this leaves an unknown user's ~ alone, and the login then names the missing file.
        key_file = Path(os.path.expanduser(self.key_file)) if staffs else None  # noqa: PTH111
        return SshTransport(
            *(self.login.host, self.login.port, self.login.username, key_file, self.login.host_key),
            rest_seconds=settings.LOGIN_RETRY_SECONDS,
            key=self._key if self.private_key else None,
            jump=self.jump,
            attended=self.attended,
        )

    def _key(self) -> PKey:
        return keys.from_text(sealing.unseal(self.private_key), self.certificate)


class Link:
    """`transport` takes over a connection that stands."""

    def __init__(self, lease: Lease, address: Address, transport: Transport | None = None) -> None:
        self.lease = lease
        self.address = address
        self.transport = transport or address.connect()
        self.folders = JobFolders(self.transport)
        self.scheduler = SCHEDULERS[address.scheduler](self.transport, address.setup)
        self.scheduler.settle_seconds = settings.SUBMIT_SETTLE_SECONDS

    @property
    def refusal(self) -> str:
        return self.transport.refusal

    def close(self) -> None:
        self.transport.close()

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
            vars(submission).update(vars(_SUBMISSION.get(submission.pk)))  # which also forgets its related rows
            submission.job = job
            tidy_due = submission.tidy_due
            yield job
            if submission.tidy_due == tidy_due:  # a job that has just finished has set it behind this object's back
                submission.tidy_due = _TIDY_DUE.get(submission.pk).tidy_due
            prepared.save(submission)
