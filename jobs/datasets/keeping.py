"""Find a user's datasets, delete one, and tidy away uploads that were given up."""

import shutil
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone

from jobs import hints
from jobs.api.refusal import Refusal
from jobs.datasets import naming
from jobs.models import Job
from jobs.models.datasets import Dataset
from jobs.states import FINISHED


def of(user: AbstractBaseUser) -> QuerySet[Dataset]:
    return Dataset.objects.filter(owner=user.pk).select_related("cluster").prefetch_related("copies__account__cluster")


def get(user: AbstractBaseUser, name: str) -> Dataset:
    if dataset := of(user).filter(name=naming.normal(name).replace("\0", " ")).first():
        return dataset
    raise Http404(f"You have no dataset “{name[:100]}”.")


def delete(dataset: Dataset) -> None:
    """Its copies on clusters lose their dataset, which has each account's worker remove them."""
    with transaction.atomic():
        unfinished = Job.objects.filter(owner=dataset.owner_id).exclude(state__in=FINISHED).order_by("pk")
        users = [
            f"#{pk}"
            for pk, records in unfinished.values_list("pk", "datasets")
            if any(record["key"] == dataset.key for record in records)
        ]
        if users:
            jobs = f"job {users[0]}" if len(users) == 1 else f"jobs {', '.join(users[:10])}"
            raise Refusal(409, f"The dataset “{dataset}” is needed by {jobs}. Wait for the end, or cancel first.")
        for account_id in dataset.copies.values_list("account", flat=True):
            hints.wake(account_id)
        dataset.delete()
    shutil.rmtree(dataset.folder, ignore_errors=True)


def sweep() -> None:
    before = timezone.now() - timedelta(seconds=settings.KEEP_PARTIAL_SECONDS)
    Dataset.objects.filter(state__in=(Dataset.State.UPLOADING, Dataset.State.REFUSED), touched__lt=before).delete()
    # Listed first: a row comes before its folder, so no new upload can be taken for a leftover.
    folders = list(Path(settings.HOME, "datasets").glob("*"))
    keys = set(Dataset.objects.values_list("key", flat=True))
    for folder in folders:
        if folder.name not in keys:
            shutil.rmtree(folder, ignore_errors=True)
