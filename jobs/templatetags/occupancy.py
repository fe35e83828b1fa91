from django import template

from clusters.models import Cluster
from jobs.occupancy import now, waits
from jobs.units import duration

register = template.Library()


@register.simple_tag
def occupancy_of(cluster: Cluster | str) -> now.ClusterNow | None:
    """A template gives "" where there is no cluster."""
    return now.report(cluster)[0] if isinstance(cluster, Cluster) else None


@register.inclusion_tag("jobs/fields/occupancy.html")
def pool_occupancy(occupancy: now.ClusterNow, name: str) -> dict[str, object]:
    return {"occupancy": occupancy, "row": occupancy.pools.get(name), "name": name}


@register.simple_tag
def wait_method() -> str:
    return (
        "The typical wait is the median time from entering the queue to starting, over this portal's jobs in the pool "
        f"in the last {waits.DAYS} days. It takes {waits.FEWEST_STARTS} starts or more. A large job may wait longer."
    )


@register.filter
def has_waits(occupancy: now.ClusterNow | None) -> bool:
    return occupancy is not None and any(row.wait for row in occupancy.pools.values())


@register.filter
def roughly(seconds: float) -> str:
    """From two minutes on, seconds would only pretend to be exact."""
    return duration(seconds if seconds < 120 else round(seconds / 60) * 60)
