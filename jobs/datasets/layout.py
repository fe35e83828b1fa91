"""Where a dataset lies on a cluster, and under which name it reaches a node."""

import posixpath
from urllib.parse import unquote

from clusters.models import Account
from gpuportal.schedulers import places
from jobs.models.datasets import Dataset

STORE = "datasets"  # beside the job folders


def copy_folder(root: str, account: Account, dataset: Dataset) -> str:
    """Two accounts may have one root, and each has its own worker."""
    return posixpath.join(root, STORE, f"{dataset.key}-{account.pk}")


def copy_name(dataset: Dataset) -> str:
    """No other file in HTCondor's scratch folder has it. Some readers go by the suffix of a link's target."""
    suffixes = "" if dataset.unpack else "".join(f".{part}" for part in _file_name(dataset).split(".")[1:][-2:])
    is_plain = suffixes.isascii() and suffixes.replace(".", "").isalnum() and len(suffixes) < 20
    return f"dataset-{dataset.key}{suffixes if is_plain else ''}"


def transfer(account: Account, dataset: Dataset) -> str | None:
    """What the scheduler is to bring to the node, if anything."""
    if account.cluster.shares_files or dataset.on_nodes:
        return None
    if dataset.kind != Dataset.Kind.UPLOAD:
        return dataset.source
    path = posixpath.join(copy_folder(account.work_root, account, dataset), copy_name(dataset))
    return path if path.startswith("/") else f"~/{path}"


def names_on_node(dataset: Dataset) -> list[str]:
    """Of one that is transferred. Whether an address keeps its query and its escapes is up to HTCondor's version."""
    if dataset.kind == Dataset.Kind.UPLOAD:
        return [copy_name(dataset)]
    name = places.name_of(dataset.source)
    spellings = [posixpath.basename(dataset.source), name, unquote(name)]
    usable = [each for each in spellings if each.strip(".") and "/" not in each and each.isprintable()]
    return list(dict.fromkeys(usable)) if dataset.kind == Dataset.Kind.ADDRESS else [name]


def _file_name(dataset: Dataset) -> str:
    return dataset.source if dataset.kind == Dataset.Kind.UPLOAD else places.name_of(dataset.source)
