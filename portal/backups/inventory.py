"""The files that a database names.

It uses SQL, and few columns, because a backup is also made before an upgrade has migrated the database.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from django.conf import settings

from jobs import storage
from jobs.outlines import PACKED
from jobs.states import FINISHED
from portal.backups.databases import Query


@dataclass(frozen=True, slots=True)
class Item:
    """`name` is its path in the home. Of a file that grows, `size` bytes were committed."""

    name: str
    size: int | None = None
    job: int | None = None
    sha256: str = ""

    def open(self) -> IO[bytes]:
        folder, _, rest = self.name.partition("/")
        return storage.read(rest) if folder == "artifacts" else Path(settings.HOME, self.name).open("rb")


def items(query: Query, tables: Collection[str]) -> list[Item]:
    """Those that are likely to go soon come first: uploads being checked, and what running jobs will prune."""
    uploads, datasets = [], []
    if "jobs_dataset" in tables:
        rows = query("SELECT key, state, unpack, received FROM jobs_dataset WHERE kind = 'upload' AND received > 0")
        for key, state, unpack, received in rows:
            if state == "ready":
                datasets.append(Item(f"datasets/{key}/{'content.tar' if unpack else 'upload'}"))
            elif state != "refused":
                uploads.append(Item(f"datasets/{key}/upload", received))
    going_on = {pk for pk, state in query("SELECT id, state FROM jobs_job") if state not in FINISHED}
    stored = query("SELECT job_id, file, sha256 FROM jobs_artifact WHERE stage = 'ready' AND file <> '' ORDER BY id")
    artifacts = {name: Item(f"artifacts/{name}", None, job, sha256) for job, name, sha256 in stored}.values()
    return [
        *uploads,
        *(item for item in artifacts if item.job in going_on),
        *_job_data(query),
        *(Item(f"inputs/{sha256[:2]}/{sha256}") for (sha256,) in query("SELECT sha256 FROM jobs_blob")),
        *(item for item in artifacts if item.job not in going_on),
        *datasets,
    ]


def _job_data(query: Query) -> Iterator[Item]:
    for job, size in query("SELECT id, log_size FROM jobs_job"):
        if size:
            yield Item(f"job-data/{job}/log", size, job)
        for listing in Path(settings.HOME, "job-data", str(job)).glob("files-*.json"):
            yield Item(f"job-data/{job}/{listing.name}", None, job)
    for pk, job, points in query("SELECT id, job_id, points FROM jobs_series"):
        yield Item(f"job-data/{job}/series-{pk}.f64", points * PACKED.size, job)
