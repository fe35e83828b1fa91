"""Check a job's site options against its cluster, and work out what to send for them."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError

from clusters import offers
from clusters.models import Account, Cluster, Pool
from gpuportal.schedulers import expressions, gpu_models, site_options
from gpuportal.schedulers.offers import Offers
from gpuportal.schedulers.site_options import SiteOptions

LABELS = {
    "gpu_model": "GPU model",
    "gpu_memory_mb": "Least GPU memory (MB)",
    "gpu_capability": "Least capability",
    "requirements": "Requirements",
    "slurm_account": "Slurm account",
    "qos": "QOS",
    "constraint": "Constraint",
    "reservation": "Reservation",
    "exclude": "Excluded nodes",
    "exclusive": "Exclusive node",
}


@dataclass(frozen=True)
class Wishes:
    """`asked` is what the user entered. On Slurm, `sent` and `partitions` name the GPUs that meet it."""

    asked: SiteOptions
    sent: SiteOptions
    partitions: tuple[str, ...]
    warnings: list[str]


def weigh(
    entered: Mapping[str, Any], account: Account, pools: Sequence[Pool], partitions: tuple[str, ...], gpus: int
) -> Wishes:
    asked, offered = _checked(entered, account.cluster, gpus), offers.of(account)
    if account.cluster.scheduler == Cluster.Scheduler.HTCONDOR:
        _check_conflicts(asked.requirements, pools)
        return Wishes(asked, asked, partitions, _unseen_model(asked.gpu_model, offered))
    warnings = _unlisted(asked, offered)
    if not asked.given().keys() & {*site_options.OF_GPUS}:
        return Wishes(asked, asked, partitions, warnings)
    kind, fitting = _choose_gpus(asked, offered, partitions)
    if kind and kind.lower() != asked.gpu_model.lower():
        warnings.append(f"Slurm takes one type of GPU, so this asks for {kind}. For another, give it as the model.")
    warnings += [
        f"{name} has no GPU of the type asked for. It will not run there." for name in partitions if name not in fitting
    ]
    sent = dataclasses.replace(asked, gpu_model=kind, gpu_memory_mb=None, gpu_capability="")
    try:
        sent.check(account.cluster.scheduler)
    except ValueError as error:
        raise _refusal("gpu_model", str(error)) from None
    return Wishes(asked, sent, fitting, warnings)


def _refusal(name: str, text: str) -> ValidationError:
    return ValidationError({name: f"{LABELS[name]}: {text}"})


def _checked(entered: Mapping[str, Any], cluster: Cluster, gpus: int) -> SiteOptions:
    given = {name: entered[name] for name in site_options.NAMES if entered.get(name)}
    for name, value in given.items():
        if name not in site_options.TAKEN_BY[cluster.scheduler]:
            raise _refusal(name, f"{cluster.get_scheduler_display()} has no such option. Leave it empty.")
        if name in site_options.OF_GPUS and not gpus:
            raise _refusal(name, "The job asks for no GPU. Ask for one, or leave this empty.")
        try:
            site_options.check_option(name, value)
        except ValueError as error:
            raise _refusal(name, str(error)) from None
    return SiteOptions(**given)


def _check_conflicts(requirements: str, pools: Sequence[Pool]) -> None:
    named = expressions.attributes(requirements)
    for pool in pools:
        for attribute, why in pool.conflicts.items():
            if attribute.lower() in named:
                raise _refusal("requirements", f"{attribute} conflicts with the pool {pool.name}. {why} Drop either.")


def _unseen_model(model: str, offered: Offers) -> list[str]:
    """Only a warning, since the pools that a job can flock to are not listed."""
    if not model or not offered.gpu_models or any(gpu_models.is_model(model, name) for name in offered.gpu_models):
        return []
    return [f"No {model} is listed here, so the job may wait for ever. There are: {', '.join(offered.gpu_models)}."]


def _unlisted(asked: SiteOptions, offered: Offers) -> list[str]:
    """Only warnings, since the lists may be an hour old."""
    lists = {"slurm_account": offered.accounts, "qos": offered.qos, "reservation": offered.reservations}
    return [
        f"{LABELS[name]}: “{value}” is not among yours ({', '.join(known)}), so Slurm may refuse the job."
        for name, known in lists.items()
        for value in getattr(asked, name).split(",")
        if value and known and value.lower() not in map(str.lower, known)
    ]


def _choose_gpus(asked: SiteOptions, offered: Offers, partitions: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """The GRES type to ask for, if one is needed, and the partitions that have it."""
    field = next(name for name in site_options.OF_GPUS if getattr(asked, name))
    there = [(each.name, kind) for each in offered.partitions if each.name in partitions for kind in each.gpu_types]
    if not there:
        if asked.gpu_memory_mb or asked.gpu_capability:
            raise _refusal(field, "The GPUs there are not known yet. Give only a model, as sinfo names it.")
        return asked.gpu_model, partitions

    def meets(name: str) -> bool:
        facts = gpu_models.facts(name)
        if facts.memory_mb < (asked.gpu_memory_mb or 0) or facts.capability < float(asked.gpu_capability or 0):
            return False
        return not asked.gpu_model or gpu_models.is_model(asked.gpu_model, name)

    # Where GPUs have no type, the partition is usually named after them.
    fitting = [(partition, kind) for partition, kind in there if meets(kind or partition)]
    fitting = [pair for pair in fitting if pair[1].lower() == asked.gpu_model.lower() != ""] or fitting
    if not fitting:
        kinds = ", ".join(dict.fromkeys(_described(kind or partition) for partition, kind in there))
        raise _refusal(field, f"No GPU in the chosen partitions is known to meet the request. They have: {kinds}.")
    mixed = {partition for partition, kind in there if (partition, kind) not in fitting}
    kinds_left = sorted({kind for _, kind in fitting}, key=_preference)
    needs_type = any(partition in mixed for partition, _ in fitting) or (asked.gpu_model and len(kinds_left) == 1)
    chosen = kinds_left[0] if needs_type else ""
    having = {partition for partition, kind in fitting if chosen in ("", kind)}
    return chosen, tuple(name for name in partitions if name in having)


def _preference(kind: str) -> tuple[bool, bool, int, str]:
    """The smallest whole GPU comes first."""
    return not kind, gpu_models.is_slice(kind), gpu_models.facts(kind).memory_mb, kind


def _described(name: str) -> str:
    facts = gpu_models.facts(name)
    known = [f"{facts.memory_mb:,} MB"] * bool(facts.memory_mb) + [f"{facts.capability}"] * bool(facts.capability)
    return f"{name} ({', '.join(known) or 'memory and capability unknown'})"
