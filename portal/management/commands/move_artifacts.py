import hashlib
from typing import IO, Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobs import storage, units
from jobs.models import Artifact
from portal.management import database


class Command(BaseCommand):
    help = "Move stored artifacts from the folder to the S3 bucket. The portal may run, and a second run goes on."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--to-folder", action="store_true", help="copy them the other way, and leave the bucket as it is"
        )

    def handle(self, *args: Any, **options: Any) -> str:
        if storage.bucket() is None:
            raise CommandError("No bucket is set. Set the GPUPORTAL_S3_ variables first, also for --to-folder.")
        database.migrate()
        to_folder, count, size, left = options["to_folder"], 0, 0, 0
        ready = Artifact.objects.filter(stage=Artifact.Stage.READY).order_by("pk")
        for pk, name, sha256, its_size in list(ready.values_list("pk", "file", "sha256", "size")):
            if storage.local(name).exists() == to_folder:
                continue
            try:
                problem = "" if (_fetch if to_folder else _send)(name, sha256) else "does not match its checksum"
            except FileNotFoundError:
                problem = "is missing"
            except OSError as error:
                raise CommandError(f"Stopped at {name}: {error.strerror}. Run this again to go on.") from None
            if not ready.filter(pk=pk).exists():  # it was pruned on its way
                storage.remove(name)
            elif problem:
                self.stderr.write(f"{name} {problem}, and was left.")
                left += 1
            else:
                count, size = count + 1, size + its_size
        done = f"{'Copied' if to_folder else 'Moved'} {count:,} artifacts, {units.size(size)}."
        if left:
            raise CommandError(f"{done} {left:,} were left, as listed above.")
        return done


def _send(name: str, sha256: str) -> bool:
    """The folder's copy goes only once the bucket's has been read back."""
    store = storage.bucket()
    assert store
    with storage.local(name).open("rb") as content:
        storage.upload(name, content)
    if is_whole := _matches(store.open(name), sha256):
        storage.local(name).unlink(missing_ok=True)
    return is_whole


def _fetch(name: str, sha256: str) -> bool:
    with storage.read(name) as content:
        storage.write(name, content)
    if not (is_whole := _matches(storage.read(name), sha256)):
        storage.local(name).unlink()
    return is_whole


def _matches(content: IO[bytes], sha256: str) -> bool:
    digest = hashlib.sha256()
    with content:
        while piece := content.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest() == sha256
