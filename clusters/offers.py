"""Keep what a scheduler offers to an account, and make pools of its partitions."""

import dataclasses
import re

from django.db.models import Max

from clusters.models import Account, Cluster
from gpuportal.schedulers.offers import Offers, Partition


def of(account: Account) -> Offers:
    return Offers.from_json(account.offers)


def is_news(account: Account, offers: Offers) -> bool:
    return not account.offers or offers != of(account) or bool(_without_pools(account.cluster, offers))


def store(account: Account, offers: Offers) -> None:
    """Pools are only added, so that staff's edits stay. Disable one to keep it off the form."""
    Account.objects.filter(pk=account.pk).update(offers=dataclasses.asdict(offers))
    cluster = account.cluster
    position = cluster.pools.aggregate(last=Max("position"))["last"] or 0
    for partition in _without_pools(cluster, offers):
        position += 1
        kinds = ", ".join(filter(None, partition.gpu_types))
        fields = {
            "title": partition.name,
            "partition": partition.name,
            "position": position,
            "reaches": f"Up to {partition.max_gpus} GPUs on a node{f': {kinds}' if kinds else ''}."[:200],
            "risks": "The site's own limits apply.",
            **{name: getattr(partition, name) for name in ("max_gpus", "max_cpus", "max_minutes")},
            # Slurm reports 1 MB for nodes whose memory it does not manage.
            "max_memory_mb": partition.max_memory_mb if partition.max_memory_mb > 1 else None,
        }
        cluster.pools.get_or_create(name=_pool_name(partition), defaults=fields)


def _without_pools(cluster: Cluster, offers: Offers) -> list[Partition]:
    if not cluster.reads_pools:
        return []
    taken = {name for pair in cluster.pools.values_list("name", "partition") for name in pair}
    new = [each for each in offers.partitions if each.max_gpus and not {each.name, _pool_name(each)} & taken]
    return sorted(new, key=lambda partition: not partition.is_default)


def _pool_name(partition: Partition) -> str:
    return re.sub(r"[^\w-]", "-", partition.name)[:50]
