"""Count each pool's GPUs, and read what the cluster offers."""

import logging

from clusters import offers
from clusters.models import Account, Cluster
from gpuportal.schedulers.errors import ClusterError
from gpuportal.schedulers.values import PoolQuery
from workers.link import Link

logger = logging.getLogger(__name__)


def falls_to(account: Account) -> bool:
    """One account asks for the whole cluster: its first."""
    return account.cluster.accounts.first() == account


def read_offers(link: Link, account: Account) -> None:
    """Jobs run without them, so a failure is no problem of the account's."""
    try:
        offered = link.scheduler.offers()
    except ClusterError as error:
        logger.info("What %s offers could not be read: %s", account.cluster, error)
        return
    if offers.is_news(account, offered):
        with link.lease.held():
            offers.store(account, offered)


def sample(link: Link, cluster: Cluster) -> None:
    pools = {pool.name: pool for pool in cluster.pools.all()}
    if not pools:
        return
    for usage in link.scheduler.usage(
        [PoolQuery(pool.name, pool.constraint, pool.partition) for pool in pools.values()]
    ):
        samples = pools[usage.name].samples
        counts = {"gpus": usage.gpus, "in_use": usage.in_use, "free": usage.free}
        if samples.order_by("time").values(*counts).last() != counts:
            with link.lease.held():
                samples.create(**counts)
