import secrets
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from clusters.models import Account, Cluster


def new_key() -> str:
    return secrets.token_hex(8)


class Dataset(models.Model):
    """Once it is ready it never changes, so its key stands for its content."""

    class Kind(models.TextChoices):
        UPLOAD = "upload"
        PATH = "path"
        ADDRESS = "address"

    class State(models.TextChoices):
        UPLOADING = "uploading"
        CHECKING = "checking"
        READY = "ready"
        REFUSED = "refused"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="datasets")
    name = models.CharField(max_length=100)
    key = models.CharField(max_length=16, unique=True, default=new_key, help_text="Names it on every disk.")
    kind = models.CharField(max_length=8, choices=Kind)
    source = models.CharField(max_length=1000, help_text="The uploaded file's name, the path or the address.")
    place = models.CharField(max_length=255, help_text="In the script's working folder, unless a job says otherwise.")
    state = models.CharField(max_length=16, choices=State, default=State.READY)
    problem = models.TextField(blank=True)
    created = models.DateTimeField(default=timezone.now)

    cluster = models.ForeignKey(Cluster, models.CASCADE, null=True, related_name="datasets", help_text="Of a path.")
    on_nodes = models.BooleanField(default=False, help_text="HTCondor's nodes see the path, so it is not transferred.")

    unpack = models.BooleanField(default=False)
    upload_size = models.PositiveBigIntegerField(default=0)
    upload_sha256 = models.CharField(max_length=64, blank=True, help_text="As announced, if it was.")
    received = models.PositiveBigIntegerField(default=0)
    crc32 = models.PositiveBigIntegerField(default=0, help_text="Of what has been received.")
    touched = models.DateTimeField(default=timezone.now, help_text="Its last bytes came then. No check begins before.")

    size = models.PositiveBigIntegerField(null=True, help_text="As the script finds it. Known only for an upload.")
    files = models.PositiveIntegerField(null=True)
    sample = models.CharField(max_length=1000, blank=True, help_text="The path of one of an archive's files.")
    notes = models.JSONField(default=list)
    sha256 = models.CharField(max_length=64, blank=True, help_text="Of `content`.")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="dataset_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def folder(self) -> Path:
        return Path(settings.HOME, "datasets", self.key)

    @property
    def upload(self) -> Path:
        return self.folder / "upload"

    @property
    def content(self) -> Path:
        """What is sent to clusters. For an archive, a tar of plain files that the portal made from it."""
        return self.folder / "content.tar" if self.unpack else self.upload


class DatasetCopy(models.Model):
    """A folder on a cluster that holds a dataset, or a part of it. With no dataset, it is to be removed."""

    dataset = models.ForeignKey(Dataset, models.SET_NULL, null=True, related_name="copies")
    account = models.ForeignKey(Account, models.CASCADE, related_name="dataset_copies")
    folder = models.CharField(max_length=600)
    whole = models.BooleanField(default=False, help_text="When it was last looked at.")
    failures = models.PositiveIntegerField(default=0, help_text="Downloads in a row that got no further.")
    furthest = models.PositiveBigIntegerField(default=0, help_text="The most bytes that a download has had.")
    due = models.DateTimeField(default=timezone.now, help_text="No removal is tried before this.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "folder"], name="dataset_copy_folder")]

    def __str__(self) -> str:
        return self.folder
