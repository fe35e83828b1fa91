"""The site options that keep a job off some nodes."""

import re
from collections.abc import Sequence

from gpuportal.schedulers.site_options import SiteOptions, check_option
from gpuportal.schedulers.slurm import hostlists

_AVOIDED = re.compile(r'(?:(?P<own>\(.*\)) && )?!stringListIMember\(TARGET\.Machine, "(?P<names>[\w.,-]+)"\)')


def avoid(scheduler: str, site: SiteOptions, nodes: Sequence[str]) -> dict[str, str]:
    """`nodes` are named as the runner's `start` event names them. Empty if there is none, or one cannot be used."""
    if not nodes or not all(re.fullmatch(r"\w[\w.-]*", node, re.ASCII) for node in nodes):
        return {}
    if scheduler == "slurm":
        name, value = "exclude", _exclude(site.exclude, nodes)
    else:
        name, value = "requirements", _requirements(site.requirements.strip(), nodes)
    try:
        check_option(name, value, scheduler)
    except ValueError:
        return {}
    return {name: value}


def _exclude(present: str, nodes: Sequence[str]) -> str:
    excluded = hostlists.expand(present)
    return ",".join(filter(None, [present, *(node for node in dict.fromkeys(nodes) if node not in excluded)]))


def _requirements(present: str, nodes: Sequence[str]) -> str:
    """An earlier list is extended, so that the expression is nested no deeper with each node."""
    if earlier := _AVOIDED.fullmatch(present):
        own, nodes = earlier["own"], [*earlier["names"].split(","), *nodes]
    else:
        own = present and f"({present})"
    clause = f'!stringListIMember(TARGET.Machine, "{",".join(dict.fromkeys(nodes))}")'
    # In "(a) || (b) && !stringListIMember(...)" the list would bind only the second half.
    if own and not _is_one_group(own):
        own = f"({present})"
    return f"{own} && {clause}" if own else clause


def _is_one_group(text: str) -> bool:
    depth = 0
    for letter in re.sub(r'"[^"]*"', "", text)[:-1]:
        depth += {"(": 1, ")": -1}.get(letter, 0)
        if not depth:
            return False
    return True
