"""What the first schema stored opens whole."""

import io
import json
import tarfile

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from clusters.models import Account
from jobs.models import Job


def migrate(target=None):
    executor = MigrationExecutor(connection)
    return executor.migrate([("jobs", target)] if target else executor.loader.graph.leaf_nodes()).apps


def packed(manifest):
    data, buffer = json.dumps(manifest).encode(), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        member = tarfile.TarInfo("000002-0001/manifest.json")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return ContentFile(buffer.getvalue())


@pytest.mark.full
@pytest.mark.django_db(transaction=True)
def test_jobs_of_the_first_schema_go_on(alice):
    account = Account.objects.first().pk
    old = migrate("0001_initial").get_model("jobs", "Job")
    amounts = dict.fromkeys(("seed", "gpus", "cpus", "memory_mb", "disk_mb"), 1)
    try:
        for state, outcome in (("running", ""), ("failed", "failed")):
            job = old.objects.create(
                owner_id=alice.user.pk, account_id=account, state=state, outcome=outcome, **amounts
            )
            sent = job.submissions.create(account_id=account, token=state, options={}, scheduler_id="1", attempted=True)
            checkpoint = job.artifacts.create(submission=sent, kind="checkpoint", name="c.tar", stage="ready", epoch=2)
            checkpoint.file.save(f"{job.pk}/c.tar", packed({"needs": ["000001-0001"]}))
    finally:
        migrate()

    for job in Job.objects.all():
        submission = job.submissions.get()
        assert (submission.settled is None, submission.delivered) == (job.state == "running", True)
        assert (job.keep_checkpoints, job.artifacts.get().needs) == (None, ["000001-0001"])
        assert alice.get(f"jobs/{job.pk}").json()["protection"]["source"] == "checkpoints"
        assert "Checkpoint, epoch 2" in alice.page(job.get_absolute_url())
