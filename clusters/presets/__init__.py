"""Sites' clusters as data: each TOML file here holds a cluster's fields, its pools and its environments."""

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.db import transaction

from clusters.models import Cluster, Environment, JobLength, Pool


@dataclass(frozen=True)
class Preset:
    """`host` is only a suggestion for the form, since sites give their users different login nodes."""

    name: str
    title: str
    position: int
    host: str
    cluster: dict[str, Any]
    pools: list[dict[str, Any]]
    environments: list[dict[str, Any]]

    @property
    def scheduler(self) -> str:
        return Cluster.Scheduler(self.cluster["scheduler"]).label

    @transaction.atomic
    def add(self, name: str, host: str, port: int = 22) -> Cluster:
        """The cluster gets no account, so nothing contacts it until a user connects one."""
        cluster = Cluster.objects.create(name=name, host=host, port=port, preset=self.name, **self.cluster)
        for position, fields in enumerate(self.environments):
            _save(Environment(cluster=cluster, position=position, **fields))
        for position, fields in enumerate(self.pools):
            own = {key: value for key, value in fields.items() if key != "lengths"}
            pool = Pool(cluster=cluster, position=position, **own)
            _save(pool)
            for length in fields.get("lengths", ()):
                _save(JobLength(pool=pool, **length))
        return cluster


@functools.cache
def every() -> dict[str, Preset]:
    read = {path.stem: tomllib.loads(path.read_text("utf-8")) for path in Path(__file__).parent.glob("*.toml")}
    presets = [Preset(name=name, **{"pools": [], **fields}) for name, fields in read.items()]
    return {preset.name: preset for preset in sorted(presets, key=lambda preset: preset.position)}


def _save(row: Environment | Pool | JobLength) -> None:
    row.full_clean()
    row.save()
