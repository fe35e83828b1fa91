"""The datasets of one job form."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError

from clusters.models import Account
from gpuportal.runner.datasets import obstacle
from gpuportal.schedulers import places
from jobs import units
from jobs.datasets import layout, naming
from jobs.intake.code import Code
from jobs.models.datasets import Dataset

LARGE_TRANSFER_BYTES = 1 << 30
# What HTCondor, the launcher and the runner keep in the scratch folder, where transfers arrive under their base names.
_TAKEN_ON_NODE = re.compile(
    r"inputs|checkpoints|origin|outbox|work|tmp|var|secrets\.json|repository\.tar|spec\.json|launch\.sh"
    r"|launcher\.log|live\.txt|condor_exec\.exe|(\.|_condor_|gpuportal[-.]).*"
)


@dataclass(frozen=True)
class Data:
    """`records` go into `Job.datasets`: each has the `name`, `key`, `kind`, `source`, `size` and `place`."""

    records: list[dict[str, Any]] = field(default_factory=list)
    transfers: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(record["source"] for record in self.records if record["kind"] == Dataset.Kind.PATH)


def choose(
    user: AbstractBaseUser, account: Account, names: list[str], disk_mb: int, code: Code | None, also_sent: str
) -> Data:
    """Each of `names` is NAME or NAME=PLACE. `also_sent` is the environment's file. Errors are by field."""
    own = {file.name: file.size for file in code.files} if code else {}
    try:
        chosen = _resolve(user, names)
        for place, dataset in chosen.items():
            _check_usable(dataset, account)
            _check_place(place, chosen, own)
        transfers = {dataset: sent for dataset in chosen.values() if (sent := layout.transfer(account, dataset))}
        _check_names_on_node(list(transfers), places.name_of(also_sent))
    except ValidationError as error:
        raise ValidationError({"datasets": error}) from None
    records = [
        {"place": place, **{name: getattr(dataset, name) for name in ("name", "key", "kind", "source", "size")}}
        for place, dataset in chosen.items()
    ]
    return Data(records, tuple(transfers.values()), _weigh(list(transfers), disk_mb, sum(own.values())))


def _resolve(user: AbstractBaseUser, names: list[str]) -> dict[str, Dataset]:
    """By place."""
    wanted = [naming.split_choice(text) for text in names if text.strip()]
    owned = {dataset.name: dataset for dataset in Dataset.objects.filter(owner=user.pk)} if wanted else {}
    chosen: dict[str, Dataset] = {}
    for name, where in wanted:
        if (dataset := owned.get(name)) is None:
            raise ValidationError(f"You have no dataset “{name[:100]}”. Add it under Datasets, or leave it out.")
        place = naming.place(where) if where else dataset.place
        if (other := chosen.setdefault(place, dataset)) != dataset:
            raise ValidationError(f"The datasets “{other}” and “{dataset}” would both be at {place}. Move one.")
    return chosen


def _check_usable(dataset: Dataset, account: Account) -> None:
    cluster, scheme = account.cluster, places.scheme_of(dataset.source)
    if dataset.state == Dataset.State.UPLOADING:
        raise ValidationError(f"The upload of the dataset “{dataset}” is not finished. Finish it under Datasets.")
    if dataset.state == Dataset.State.CHECKING:
        raise ValidationError(f"The dataset “{dataset}” is still being checked. Submit the job once it is ready.")
    if dataset.state == Dataset.State.REFUSED:
        raise ValidationError(f"The dataset “{dataset}” was refused. {dataset.problem}")
    if dataset.kind == Dataset.Kind.PATH and dataset.cluster_id != cluster.pk:
        raise ValidationError(
            f"The dataset “{dataset}” is a path on {dataset.cluster}, which {cluster} cannot see. Choose "
            f"{dataset.cluster}, or a dataset that is an upload, an address or a path on {cluster}."
        )
    if dataset.kind == Dataset.Kind.ADDRESS and cluster.shares_files and scheme not in places.DOWNLOADABLE:
        raise ValidationError(
            f"{cluster} cannot fetch the dataset “{dataset}”: only HTCondor reads {scheme}:// addresses. "
            "Add it by an https:// address, or by its path there."
        )


def _check_place(place: str, chosen: dict[str, Dataset], own: dict[str, int]) -> None:
    if outer := next((other for other in chosen if place.startswith(f"{other}/")), None):
        raise ValidationError(f"The dataset “{chosen[place]}” would be at {place}, inside “{chosen[outer]}”. Move one.")
    if in_the_way := obstacle(place, own):
        raise ValidationError(
            f"The dataset “{chosen[place]}” cannot be at {place}, since the job has {in_the_way}. "
            "Give the dataset another place, or leave that file out."
        )


def _check_names_on_node(transferred: list[Dataset], taken: str) -> None:
    seen: dict[str, Dataset] = {}
    for dataset in transferred:
        for name in layout.names_on_node(dataset):
            other = seen.setdefault(name, dataset)
            if other != dataset or name == taken or _TAKEN_ON_NODE.fullmatch(name):
                rival = f"the dataset “{other}”" if other != dataset else "one of the job's own"
                raise ValidationError(
                    f"HTCondor would bring the dataset “{dataset}” to the node as “{name}”, and {rival} has that name "
                    "there too. Rename it at its source, name the folder above it, or upload it."
                )


def _weigh(transferred: list[Dataset], disk_mb: int, code_bytes: int) -> list[str]:
    """A path is measured on the cluster, before the job is queued."""
    known = sum(dataset.size or 0 for dataset in transferred)
    needed = math.ceil((known + 2 * code_bytes) / 2**20)
    if known and needed >= disk_mb:
        raise ValidationError(
            {"disk_mb": f"The datasets and files alone take {needed:,} MB on the node. Ask for more."}
        )
    warnings = [
        f"The size of the dataset “{dataset}” is not known. It must fit in the job's {disk_mb:,} MB of disk."
        for dataset in transferred
        if dataset.kind == Dataset.Kind.ADDRESS
    ]
    if known > LARGE_TRANSFER_BYTES:
        warnings.append(
            f"HTCondor copies {units.size(known)} of datasets from the access point at every start. Sites ask for "
            "that much to be in their staging area, and named by an osdf:// or file:// address."
        )
    return warnings
