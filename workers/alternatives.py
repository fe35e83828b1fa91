"""The changes to a queued job that the form would accept, and the machines that each would match."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Sum

from clusters import offers
from clusters.models import Pool
from gpuportal.doctor.waiting import Changes, Counts, Option
from gpuportal.schedulers import prospects
from gpuportal.schedulers.htcondor.survey import leaves_the_pool
from gpuportal.schedulers.prospects import Survey, Wait
from gpuportal.schedulers.values import Request
from jobs import trials
from jobs.intake import placement, wishes
from jobs.models import Submission

_RESOURCES = tuple(field.name for field in dataclasses.fields(placement.Resources))
_WHO_PAYS = {"slurm_account", "qos"}  # these rule out no machine
MOST_NAMES = 3


class Alternatives:
    def __init__(self, submission: Submission, survey: Survey) -> None:
        self._job, self._survey = submission.job, survey
        self._account, self._submitted = submission.account, submission.request
        self._match = functools.partial(survey.machines, submission.handle)
        pools = self._account.cluster.pools.filter(enabled=True).prefetch_related("lengths", "excludes")
        self._pools = {pool.name: pool for pool in pools}
        self.asked: dict[str, Any] = {
            **{name: getattr(self._job, name) for name in (*_RESOURCES, "pools", "job_length")},
            **self._job.site_options,
        }

    def counts(self, request: Request | None = None) -> Counts:
        return Counts(**dataclasses.asdict(prospects.reach(self._match, request or self._submitted)))

    def is_unlisted(self, request: Request | None = None) -> bool:
        """The practice pools are all listed, whatever their flags."""
        return not self._account.cluster.practice and leaves_the_pool(request or self._submitted)

    def options(self) -> list[Option]:
        """Single changes. If none would match anything, then also the fewest together that would."""
        sizes = self._as_fields(prospects.smaller(self._match, self._submitted))
        dropped = {name: "" for name in self._job.site_options if name not in _WHO_PAYS}
        singles: list[Changes] = [{name: value} for name, value in (sizes | dropped).items()]
        found = [option for each in (*self._other_pools(), *singles, *self._lengths()) if (option := self._try(each))]
        if self.counts().matching or any(option.counts.matching for option in found):
            return found
        relaxed = self.request(dropped)
        if relaxed is None or (cuts := prospects.fitted(self._match, relaxed)) is None:
            return found
        needed = self._as_fields(cuts) | dropped
        for name in list(needed):
            rest = {other: value for other, value in needed.items() if other != name}
            if (fewer := self._try(rest)) and fewer.counts.matching:
                needed = rest
        return [*found, *filter(None, [self._try(needed)])]

    def permitted(self, wait: Wait) -> list[Changes]:
        """What would meet the limit, or replace the account or QOS, that the scheduler objects to."""
        offered = offers.of(self._account)
        found: list[Changes] = [
            {name: most} for name, most in wait.limits.items() if most < (getattr(self._submitted, name) or math.inf)
        ]
        for name, known, objection in (
            ("slurm_account", offered.accounts, "InvalidAccount|AccountNotAllowed|Job's account"),
            ("qos", offered.qos, "InvalidQOS|QOSNotAllowed|Job's QOS"),
            ("reservation", (), "Reservation(Deleted|Invalid)"),
        ):
            if re.match(objection, wait.reason) and (given := self.asked.get(name)):
                found += [{name: other} for other in ("", *known) if other != given][:MOST_NAMES]
        return [changes for changes in found if self.request(changes)]

    def request(self, changes: Changes) -> Request | None:
        """What a resume with these changes would send, by the form's own checks. None if it would be refused."""
        fields = {**self.asked, **({"job_length": ""} if "pools" in changes else {}), **changes}
        pools = [pool for name, pool in self._pools.items() if name in fields["pools"]]
        resources = placement.Resources(**{name: fields[name] for name in _RESOURCES})
        if len(pools) != len(fields["pools"]) or ("disk_mb" in changes and resources.disk_mb <= self._least_disk()):
            return None
        try:
            placed = placement.place(pools, resources, fields["job_length"])
            wished = wishes.weigh(fields, self._account, pools, placed.partitions, resources.gpus)
        except ValidationError:
            return None
        sizes = dataclasses.asdict(resources)
        sizes["disk_mb"] += self._added_disk()
        request = dataclasses.replace(
            self._submitted, flags=placed.flags, partitions=wished.partitions, site=wished.sent, **sizes
        )
        return trials.plan(pools, resources).shorten(request) if self._job.is_trial else request

    def _try(self, changes: Changes) -> Option | None:
        if not changes or (request := self.request(changes)) is None:
            return None
        names = changes.get("pools")
        added = [self._pools[name] for name in names if name not in self._job.pools] if isinstance(names, list) else []
        unlisted = any(self.is_unlisted(dataclasses.replace(request, flags=pool.flags)) for pool in added)
        return Option(changes, self.counts(request), " ".join(map(self._risk, added)).strip(), unlisted)

    def _risk(self, pool: Pool) -> str:
        if self._survey.preempts(pool.partition):
            return f"Jobs in {pool.name} can be preempted."
        return pool.risks if re.search(r"(?i)(?<!no )(?<!never )(?<!not )\b(evict|preempt)", pool.risks) else ""

    def _other_pools(self) -> Iterator[Changes]:
        """Each is added to the job's own, or replaces them where the two conflict."""
        for name in self._pools:
            if name not in self._job.pools:
                both = [each for each in self._pools if each == name or each in self._job.pools]
                length = {"job_length": self._job.job_length} if self._job.job_length else {}
                added: Changes = {"pools": both, **length}
                yield added if self.request(added) else {"pools": [name]}

    def _lengths(self) -> Iterator[Changes]:
        """The shorter ones, each with a time limit that fits it."""
        for pool in (self._pools[name] for name in self._job.pools if name in self._pools):
            lengths = list(pool.lengths.all())
            names, chosen = [length.name for length in lengths], self._submitted.flags.get(pool.length_flag)
            for length in lengths[: names.index(chosen)] if isinstance(chosen, str) and chosen in names else ():
                too_long = (self._job.minutes or 0) > length.max_minutes
                yield {"job_length": length.name, **({"minutes": length.max_minutes} if too_long else {})}

    def _as_fields(self, sizes: dict[str, int]) -> dict[str, Any]:
        return {name: size - self._added_disk() * (name == "disk_mb") for name, size in sizes.items()}

    def _added_disk(self) -> int:
        """For the environment, beside what the user asked for."""
        return self._submitted.disk_mb - self._job.disk_mb

    def _least_disk(self) -> int:
        files = (self._job.inputs, self._job.origin_files)
        own = sum(each.aggregate(size=Sum("blob__size"))["size"] or 0 for each in files)
        data = sum(dataset["size"] or 0 for dataset in self._job.datasets)
        return math.ceil(float(2 * own + data) / 2**20)
