"""A worker's one manager thread: it leases accounts, keeps a loop for each, and finds tasks whose message was lost."""

import logging
import threading

from django.conf import settings
from django.db import close_old_connections

from clusters import leases
from jobs import admission, hints
from jobs.datasets import checking
from jobs.models import Artifact
from jobs.quotas import overruns
from workers.loop import AccountLoop
from workers.notifying import sending
from workers.pacing import Every, Sparingly

logger = logging.getLogger(__name__)


class Manager:
    def __init__(self) -> None:
        self._loops: dict[int, AccountLoop] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="manager", daemon=True)
        self._renewal, self._rescan, self._sweep = Every(), Every(), Every()
        self._overruns, self._admission = Every(), Sparingly()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(5)

    def wake(self, account_id: int) -> None:
        if loop := self._loops.get(account_id):
            loop.wake()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                close_old_connections()
                self._keep_loops()
                self._send_tasks()
                self._admission.run(admission.admit_due)
                if self._overruns.due(settings.QUOTA_SECONDS):
                    overruns.withdraw_due()
            except Exception:
                logger.exception("The manager's round failed.")
            self._stopping.wait(settings.SCAN_SECONDS)
        for loop in self._loops.values():
            loop.stop()
            loop.lease.release()

    def _keep_loops(self) -> None:
        if self._renewal.due(settings.LEASE_SECONDS / 3):
            for account_id, loop in list(self._loops.items()):
                if not (loop.is_alive() and loop.lease.renew()):
                    self._loops.pop(account_id).stop()
                    loop.lease.release()
        for account_id in leases.unleased().exclude(pk__in=list(self._loops)).values_list("pk", flat=True):
            if lease := leases.acquire(account_id):
                self._loops[account_id] = AccountLoop(lease)
                self._loops[account_id].start()

    def _send_tasks(self) -> None:
        hints.beat()
        if self._rescan.due(settings.RETRY_SECONDS):
            for artifact_id in Artifact.objects.filter(stage=Artifact.Stage.FETCHED).values_list("pk", flat=True):
                hints.send("workers.verify", artifact_id)
            for dataset_id in checking.due().values_list("pk", flat=True):
                hints.send("workers.check_dataset", dataset_id)
            sending.scan()
        if self._sweep.due(settings.SWEEP_SECONDS):
            hints.send("workers.sweep")
