"""Turn a user's own submit file into the job form's fields, for one of the user's clusters."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile

from clusters import access
from clusters.models import Cluster
from gpuportal.schedulers import importing
from gpuportal.schedulers.importing.reading import Flag, Part, Reading
from gpuportal.schedulers.values import Flags
from jobs import units
from jobs.environments import choosing
from jobs.environments.choosing import AnyEnvironment
from jobs.intake import scripts
from jobs.intake.receiving import Discarded
from jobs.intake.uploads import TOO_LARGE

LARGEST = 128 << 10

_NEW_SPELLINGS = {"wantflocking": "want_campus_pools", "wantglidein": "want_ospool"}
# These mean the same to either scheduler.
_PORTABLE = ("name", "entry", "arguments", "gpus", "cpus", "memory_mb", "disk_mb", "minutes")


@dataclass(frozen=True)
class Imported:
    fields: dict[str, Any]
    ignored: list[str]
    notes: list[str]


@dataclass(frozen=True)
class _Pool:
    name: str
    flags: Flags = field(default_factory=dict)
    length_flag: str = ""
    lengths: Sequence[str] = ()
    partition: str = ""


_STANDARD_POOLS = (
    _Pool("gpulab", {"+WantGPULab": True}, "+GPUJobLength", ("short", "medium", "long")),
    _Pool("backfill", {"+is_resumable": True}),
    _Pool("campus", {"want_campus_pools": True}),
    _Pool("ospool", {"want_ospool": True}),
)


def read(user: AbstractBaseUser, file: UploadedFile[Any] | None, cluster: str = "", shown: str = "") -> Imported:
    """`cluster` is binding. `shown`, the one on the user's form, is kept unless another suits the file better."""
    accounts = access.accounts_of(user)
    clusters = {name: account.cluster for name, account in accounts.items()}
    if cluster and cluster not in clusters:
        advice = f"Leave it out, or choose one of {', '.join(clusters)}." if clusters else "Leave it out."
        raise ValidationError({"cluster": f"No cluster “{cluster[:200]}” is open to you. {advice}"})
    reading = _parse(file)
    suited = [found for found in clusters.values() if found.scheduler == reading.scheduler]
    candidates: Sequence[Cluster | None] = [clusters[cluster]] if cluster else suited or [clusters.get(shown)]
    fits = [_Fit(reading, each, choosing.offered(user.pk, accounts[each.name]) if each else {}) for each in candidates]
    best = max(fits, key=lambda fit: (*fit.score, fit.fields.get("cluster") == shown))
    return Imported(best.fields, reading.unused(best.used), [*_what_to_upload(reading), *best.notes, *reading.notes])


def _parse(file: UploadedFile[Any] | None) -> Reading:
    if file is None:
        raise ValidationError({"file": "Send an HTCondor submit file or a Slurm script."})
    if isinstance(file, Discarded) or (file.size or 0) > LARGEST:
        problem = f"A submit file may have {units.size(LARGEST)}, and this is larger. Check that it is the right file."
        raise ValidationError({"file": ValidationError(problem, TOO_LARGE)})
    try:
        text = scripts.tidy("submit.sh", file.read()).decode()
    except ValidationError:
        raise ValidationError({"file": f"“{file.name}” is empty or is not plain text. Choose a submit file."}) from None
    if reading := importing.read(str(file.name), text):
        return reading
    problem = f"“{file.name}” has neither #SBATCH lines nor HTCondor's submit commands."
    raise ValidationError({"file": f"{problem} Choose the file that you give to sbatch or condor_submit."})


class _Fit:
    """What a file comes to on one cluster, or with none."""

    def __init__(self, reading: Reading, cluster: Cluster | None, environments: Mapping[str, AnyEnvironment]) -> None:
        self.reading = reading
        self.cluster = cluster
        self.fields: dict[str, Any] = {"cluster": cluster.name} if cluster else {}
        self.used: set[Part] = set()
        self.notes: list[str] = []
        is_native = cluster is None or cluster.scheduler == reading.scheduler
        for name, found in reading.fields.items():
            if is_native or name in _PORTABLE:
                self.fields[name] = found.value
                self.used |= found.parts
        title = Cluster.Scheduler(reading.scheduler).label
        if not is_native:
            self.notes.append(f"The file is for {title} and {cluster} is not, so its pools and options were left out.")
        elif reading.scheduler == Cluster.Scheduler.SLURM:
            self._partitions()
        else:
            self._flags()
        if cluster is None:
            self.notes.append(f"No {title} cluster is open to you. Connect your account, or ask the portal's staff.")
        self._environment(environments)

    @property
    def score(self) -> tuple[int, bool, bool]:
        return len(self.fields.get("pools", ())), "job_length" in self.fields, "environment" in self.fields

    def _pools(self) -> Sequence[_Pool]:
        if self.cluster is None:
            return _STANDARD_POOLS
        return [
            _Pool(pool.name, pool.flags, pool.length_flag, [row.name for row in pool.lengths.all()], pool.partition)
            for pool in self.cluster.pools.filter(enabled=True).prefetch_related("lengths")
        ]

    def _partitions(self) -> None:
        if not (asked := self.reading.partitions):
            return
        offered = {pool.partition: pool.name for pool in reversed(self._pools())} if self.cluster else None
        names = {name: offered.get(name) if offered is not None else name for name in asked.value}
        if pools := [pool for pool in names.values() if pool]:
            self.fields["pools"] = pools
        if missing := [name[:40] for name, pool in names.items() if not pool]:
            has = ", ".join(reversed(offered or {}))
            self.notes.append(f"{self.cluster} has no partition {_listed(missing, 'or')}. It has {has}.")
        else:
            self.used |= asked.parts

    def _flags(self) -> None:
        pools = self._pools()
        chosen = [pool for pool in pools if pool.flags and self._asks_for(pool)]
        # A job that names no pool goes to the first, unless it gives the length of a pool that needs no flag.
        for pool in chosen or [*(pool for pool in pools if not pool.flags), pools[0]]:
            if self._length(pool):
                chosen = chosen or ([] if pool.flags else [pool])
                break
        if chosen:
            self.fields["pools"] = [pool.name for pool in chosen]
        elif len(pools) > 1:
            self.notes.append(f"The file names none of the pools {_listed([pool.name for pool in pools])}. Choose one.")
        for pool in pools if chosen else ():
            for name, value in pool.flags.items():
                for flag in self._spellings(name):
                    if _equal(flag, value) if pool in chosen else value is True and flag.value is False:
                        self._use(flag)

    def _asks_for(self, pool: _Pool) -> bool:
        return all(any(_equal(flag, value) for flag in self._spellings(name)) for name, value in pool.flags.items())

    def _length(self, pool: _Pool) -> bool:
        for flag in self._spellings(pool.length_flag):
            if name := next((name for name in pool.lengths if _equal(flag, name)), None):
                self.fields["job_length"] = name
                self._use(flag)
                return True
        return False

    def _spellings(self, name: str) -> list[Flag]:
        key = name.removeprefix("+").lower()
        key = _NEW_SPELLINGS.get(key, key)
        keys = [key, *(old for old, new in _NEW_SPELLINGS.items() if new == key)]
        return [self.reading.flags[key] for key in keys if key in self.reading.flags]

    def _use(self, flag: Flag) -> None:
        if flag.parts <= self.used:
            return
        self.used |= flag.parts
        if not flag.has_plus and not flag.name.lower().startswith("want_") and flag.value is not False:
            self.notes.append(f"{flag.name} lacks its +, so HTCondor would ignore it. It was read as +{flag.name}.")
        if not flag.is_quoted:
            self.notes.append(f'{flag.name} needs straight double quotes. It was read as "{flag.value}".')

    def _environment(self, offered: Mapping[str, AnyEnvironment]) -> None:
        """One that the file activates, runs in or has sent along is known by its name or by where it is."""
        if self.cluster is None:
            return
        asked = self.reading.environment
        sources = {name: posixpath.basename(getattr(each, "source", "")) for name, each in offered.items()}
        sent = {posixpath.basename(name) for name in self.reading.inputs} - {""}
        wanted = {posixpath.basename(asked.value)} if asked else sent
        found = asked.value if asked and asked.value in offered else None
        if found := found or next((name for name, source in sources.items() if source in wanted), None):
            self.fields["environment"] = found
            self.used |= asked.parts if asked else set()
        elif asked:
            self.notes.append(f"{self.cluster} has no environment “{asked.value[:80]}”. Add it under Environments.")


def _equal(flag: Flag, value: bool | int | str) -> bool:
    """As in a ClassAd, case does not count. A submit command such as want_ospool also takes 1 for true."""
    if isinstance(value, str):
        return isinstance(flag.value, str) and flag.value.lower() == value.lower()
    return flag.value == value and (type(flag.value) is type(value) or not flag.has_plus)


def _what_to_upload(reading: Reading) -> list[str]:
    inputs = [name for name in reading.inputs if name != reading.script]
    local, remote = [name for name in inputs if "://" not in name], [name for name in inputs if "://" in name]
    script = f"Upload {reading.script[:200]} as the script" if reading.script else "Upload your script"
    notes = [f"{script}, and {_listed(local) if local else 'any modules and data that it reads'} as more files."]
    if reading.named:
        notes.append(f"Its arguments name {_listed(reading.named)}.")
    if remote:
        notes.append(f"The file also has HTCondor fetch {_listed(remote)}, which was not carried over.")
    return notes


def _listed(names: Sequence[str], last: str = "and") -> str:
    names = [*(name[:200] for name in names[:20]), *([f"{len(names) - 20} more"] if len(names) > 20 else [])]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else names[0]
