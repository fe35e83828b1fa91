"""Fill the new columns of rows that were stored without them."""

import contextlib
import json
import tarfile

from django.conf import settings
from django.db import migrations
from django.utils import timezone


def fill(apps, schema_editor):
    apps.get_model("jobs", "Submission").objects.exclude(job__outcome="").update(settled=timezone.now())
    for checkpoint in apps.get_model("jobs", "Artifact").objects.filter(kind="checkpoint").exclude(stage="pending"):
        # One whose file is gone is as unusable with its needs as without.
        with contextlib.suppress(OSError, ValueError, tarfile.TarError):
            checkpoint.needs = [str(name) for name in json.loads(manifest(checkpoint)).get("needs", [])]
            checkpoint.save()


def manifest(checkpoint):
    if checkpoint.stage == "fetched":
        incoming = settings.HOME / "job-data" / str(checkpoint.job_id) / "incoming" / str(checkpoint.pk)
        return (incoming / "manifest.json").read_bytes()
    with checkpoint.file.open("rb") as content, tarfile.open(fileobj=content, mode="r:") as archive:
        return archive.extractfile(archive.next()).read()


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_submissions_in_turn")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
