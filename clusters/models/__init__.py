from clusters.models.account import Account
from clusters.models.audit import AuditEntry
from clusters.models.checkup import Checkup
from clusters.models.cluster import Cluster, Environment
from clusters.models.environment import OwnEnvironment
from clusters.models.occupancy import LatestCensus, PoolHour
from clusters.models.pool import JobLength, Pool, PoolSample

__all__ = [
    "Account",
    "AuditEntry",
    "Checkup",
    "Cluster",
    "Environment",
    "JobLength",
    "LatestCensus",
    "OwnEnvironment",
    "Pool",
    "PoolHour",
    "PoolSample",
]
