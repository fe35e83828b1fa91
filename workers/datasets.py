"""Bring a job's datasets to its cluster, each once for an account, and remove the copies of deleted ones."""

import contextlib
import io
import logging
import math
import posixpath
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.schedulers import downloading, store
from gpuportal.schedulers.errors import Refused, Unreachable
from gpuportal.schedulers.sending import Cargo
from jobs import units
from jobs.datasets import layout
from jobs.models import Event, Submission
from jobs.models.datasets import Dataset, DatasetCopy
from jobs.transitions import record
from workers.link import Link
from workers.pacing import Every

logger = logging.getLogger(__name__)
DOWNLOAD_ATTEMPTS = 5
REPORT_SECONDS = 2

# One worker has an account, so its threads are all that must take turns at a copy.
_claimed: set[tuple[int, str]] = set()
_claiming = threading.Lock()


def deliver(link: Link, submission: Submission) -> bool:
    """Returns whether all are there."""
    datasets = _of(submission)
    _check_paths(link, submission, list(datasets.values()))
    for dataset in datasets.values():
        if folder := _copy_folder(submission, dataset):
            with _claim(link, folder) as is_ours:
                if not is_ours:
                    _say(link, submission, f"Waiting for the dataset “{dataset}”, which another job is bringing.")
                    return False
                with _naming(dataset):
                    _provide(link, submission, dataset, folder)
            _call_waiting(link, submission, dataset)
    return True


def for_spec(submission: Submission) -> list[dict[str, Any]]:
    datasets, described = _of(submission), []
    for each in submission.job.datasets:
        dataset = datasets[each["key"]]
        if transferred := bool(layout.transfer(submission.account, dataset)):
            paths = layout.names_on_node(dataset)
        elif dataset.kind == Dataset.Kind.PATH:
            paths = [dataset.source]
        else:
            paths = [posixpath.join(layout.copy_folder("..", submission.account, dataset), layout.copy_name(dataset))]
        described.append(
            {key: each[key] for key in ("name", "key", "place")} | {"paths": paths, "transferred": transferred}
        )
    return described


def removals(link: Link) -> QuerySet[DatasetCopy]:
    return DatasetCopy.objects.filter(account=link.lease.account_id, dataset=None, due__lte=timezone.now())


def remove(link: Link, copy: DatasetCopy) -> None:
    with _claim(link, copy.folder) as is_ours:
        if not is_ours:  # a cancelled job's transfer has yet to notice
            return
        try:
            store.remove(link.transport, copy.folder)
        except Refused as error:
            logger.warning("The removal of %s will be tried again: %s", copy.folder, error)
            _note(link, copy, due=timezone.now() + timedelta(seconds=settings.SWEEP_SECONDS))
        else:
            with link.lease.held():
                copy.delete()


def _of(submission: Submission) -> dict[str, Dataset]:
    keys = [each["key"] for each in submission.job.datasets]
    datasets = {row.key: row for row in Dataset.objects.filter(key__in=keys)}
    if missing := [each["name"] for each in submission.job.datasets if each["key"] not in datasets]:
        raise Refused(f"The dataset “{missing[0]}” has been deleted. Try again with another.")
    return datasets


def _copy_folder(submission: Submission, dataset: Dataset) -> str | None:
    """By the submission, since the account's folder for jobs may have changed. None if the portal keeps no copy."""
    if submission.account.cluster.shares_files:
        root = posixpath.dirname(submission.folder)
        return None if dataset.kind == Dataset.Kind.PATH else layout.copy_folder(root, submission.account, dataset)
    ours = (place for place in submission.request.transfers if place.endswith(f"/{layout.copy_name(dataset)}"))
    return posixpath.dirname(next(ours)).removeprefix("~/") if dataset.kind == Dataset.Kind.UPLOAD else None


def _check_paths(link: Link, submission: Submission, datasets: list[Dataset]) -> None:
    on_node = 0
    for dataset in datasets:
        is_transferred = bool(layout.transfer(submission.account, dataset))
        if dataset.kind == Dataset.Kind.PATH:
            with _naming(dataset):
                store.check_path(link.transport, dataset.source)
                on_node += store.transfer_size(link.transport, dataset.source) if is_transferred else 0
        elif is_transferred:
            on_node += dataset.size or 0
    if (needed := math.ceil(on_node / 2**20)) > (asked := submission.job.disk_mb):
        raise Refused(
            f"Its datasets take {needed:,} MB on the node, and it asks for {asked:,} MB of disk. Ask for more."
        )


def _provide(link: Link, submission: Submission, dataset: Dataset, folder: str) -> None:
    with link.lease.held():  # before the folder is made, so that deleting the dataset always finds it
        if not Dataset.objects.select_for_update(no_key=True).filter(key=dataset.key).values_list("pk"):
            raise Refused("It has been deleted.")
        row = DatasetCopy.objects.get_or_create(
            account=submission.account, folder=folder, defaults={"dataset": dataset}
        )[0]
    copy = store.Copy(link.transport, folder, layout.copy_name(dataset))
    if not copy.is_whole(dataset.files or 1):
        if row.whole:
            _note(link, row, whole=False)
            _record(
                link, submission, f"The cluster no longer has all of the dataset “{dataset}”, so it is brought again."
            )
        if dataset.kind == Dataset.Kind.UPLOAD:
            _send(link, submission, dataset, folder)
        else:
            _download(link, submission, dataset, row)
        # HTCondor gives each start a copy of its own, and could not fill that one's folders if they were read-only.
        read_only = submission.account.cluster.shares_files
        if dataset.unpack:
            _say(link, submission, f"Unpacking the dataset “{dataset}” on the cluster.")
            copy.take_tar(dataset.files or 0, dataset.size or 0, read_only)
        else:
            copy.take_file(read_only)
        _record(link, submission, f"The dataset “{dataset}” is on {submission.account.cluster}, for later jobs too.")
    if not row.whole:
        _note(link, row, whole=True, failures=0, furthest=0)


def _send(link: Link, submission: Submission, dataset: Dataset, folder: str) -> None:
    size, doing = dataset.content.stat().st_size, f"Sending the dataset “{dataset}”"

    def report(sent: int) -> None:
        try:
            _say(link, submission, f"{doing}: {units.size(sent)} of {units.size(size)}.")
        finally:
            connection.close()  # the transport reads from a thread of its own

    _say(link, submission, f"{doing} ({units.size(size)}).")
    with _Reported(io.FileIO(dataset.content), _paced(report)) as content:
        link.folders.send(folder, [Cargo(store.ARRIVAL, content, size, dataset.sha256)])


def _download(link: Link, submission: Submission, dataset: Dataset, row: DatasetCopy) -> None:
    doing = f"The login node is downloading the dataset “{dataset}”"
    _say(link, submission, f"{doing}.")
    report = _paced(lambda size: _say(link, submission, f"{doing}: {units.size(size)} so far."))
    try:
        downloading.download(link.transport, row.folder, dataset.source, report)
    except downloading.BrokeOff as error:
        failures = 0 if error.size > row.furthest else row.failures + 1
        _note(link, row, failures=failures % DOWNLOAD_ATTEMPTS, furthest=max(error.size, row.furthest))
        if failures < DOWNLOAD_ATTEMPTS:
            raise
        raise Refused(f"{error} It was tried {failures} times. Try again later.") from None


class _Reported(io.BufferedReader):
    def __init__(self, raw: io.FileIO, report: Callable[[int], None]) -> None:
        super().__init__(raw)
        self._report = report

    def read(self, size: int | None = -1) -> bytes:
        self._report(self.tell())
        return super().read(size)


def _paced(report: Callable[[int], None]) -> Callable[[int], None]:
    every = Every()
    every.due(REPORT_SECONDS)
    return lambda count: report(count) if every.due(REPORT_SECONDS) else None


def _say(link: Link, submission: Submission, text: str) -> None:
    """Also ends the work for a job that has been cancelled or paused. What has arrived stays for the next."""
    with link.changing(submission) as job:
        if not submission.closed:
            job.reason = text
    if submission.closed:
        raise Unreachable("The job no longer needs it.")


def _record(link: Link, submission: Submission, text: str) -> None:
    with link.changing(submission) as job:
        record(job, Event.Kind.NOTICE, text)


def _note(link: Link, copy: DatasetCopy, **fields: object) -> None:
    """Not `save`, which would give a deleted dataset back to it."""
    with link.lease.held():
        DatasetCopy.objects.filter(pk=copy.pk).update(**fields)
    vars(copy).update(fields)


def _call_waiting(link: Link, submission: Submission, dataset: Dataset) -> None:
    waiting = Submission.objects.filter(account=submission.account_id, closed=False, delivered=False)
    told = waiting.filter(job__reason__startswith=f"Waiting for the dataset “{dataset}”").exclude(pk=submission.pk)
    with link.lease.held():
        told.update(due=timezone.now())


@contextlib.contextmanager
def _claim(link: Link, folder: str) -> Iterator[bool]:
    claim = link.lease.account_id, folder
    with _claiming:
        is_ours = claim not in _claimed
        _claimed.add(claim)
    try:
        yield is_ours
    finally:
        if is_ours:
            _claimed.remove(claim)


@contextlib.contextmanager
def _naming(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Refused(f"Dataset “{dataset}”: {error}") from None
