"""What a cluster offers to one login, as its scheduler tells."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

MOST = 200


@dataclass(frozen=True)
class Partition:
    """The limits are those of its largest node. `gpu_types` has "" for GPUs that were given no type."""

    name: str
    is_default: bool
    max_minutes: int | None
    max_gpus: int
    max_cpus: int
    max_memory_mb: int
    gpu_types: tuple[str, ...]


@dataclass(frozen=True)
class Offers:
    """An empty list means that nothing is known."""

    partitions: tuple[Partition, ...] = ()
    gpu_models: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    qos: tuple[str, ...] = ()
    reservations: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Offers":
        partitions = fields.get("partitions", ())
        return cls(
            tuple(Partition(**{**each, "gpu_types": tuple(each["gpu_types"])}) for each in partitions),
            **{name: tuple(values) for name, values in fields.items() if name != "partitions"},
        )


def names(found: Iterable[str]) -> tuple[str, ...]:
    """Sorted and bounded, without what is no name, such as Slurm's `(null)`."""
    distinct = {name.strip() for name in found}
    return tuple(sorted(name for name in distinct if re.fullmatch(r"\w[\w .:=@+-]{0,99}", name, re.ASCII)))[:MOST]
