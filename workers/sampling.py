"""Count each pool's GPUs, and read what the cluster offers."""

import logging

from clusters import offers
from clusters.models import Account, Cluster
from gpuportal.schedulers.census import OwnJob
from gpuportal.schedulers.errors import ClusterError
from gpuportal.schedulers.values import PoolQuery
from jobs.models import Start, Submission
from jobs.occupancy import samples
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
    if pools := list(cluster.pools.all()):
        queries = [PoolQuery(pool.name, pool.constraint, pool.partition, pool.flags) for pool in pools]
        samples.store(link.lease, cluster, pools, link.scheduler.census(queries, _own_jobs(cluster)))


def _own_jobs(cluster: Cluster) -> list[OwnJob]:
    """Those of all the cluster's accounts."""
    partitions = dict(cluster.pools.values_list("name", "partition"))
    running = Start.objects.filter(cluster=cluster, ended=None).values_list("submission", "pool")
    places = {submission: partitions.get(pool, pool) for submission, pool in running}
    sent = Submission.objects.filter(account__cluster=cluster, closed=False, attempted=True)
    return [
        OwnJob(token, node, gpus, places[pk]) if pk in places else OwnJob(token)
        for pk, token, node, gpus in sent.values_list("pk", "token", "node", "job__gpus")
    ]
