"""Decide who may go next. A ledger reads each figure once, when it is first needed, and writes nothing."""

from collections import Counter
from functools import cached_property

from django.utils import timezone

from jobs.models import Sweep
from jobs.quotas import limits, use
from jobs.quotas.limits import Limits
from jobs.quotas.use import Claim

# No reason holds a figure that moves, or each scan would have to rewrite it.
BEHIND_IN_SWEEP = "It waits for its turn in the sweep."


class Ledger:
    def __init__(self) -> None:
        self.rules = limits.Rules()
        self._now = timezone.now()
        self._closed: set[Limits] = set()  # an earlier job waits for their GPUs
        self._no_hours: dict[Limits, bool] = {}
        self._no_storage: dict[Limits, bool] = {}
        self._caps: dict[int, int] = {}

    def consider(self, claim: Claim) -> str:
        """Why the job must wait. If it need not, its place is taken. Call in the order of arrival."""
        had = self._places.get(claim.job)
        more = max(0, claim.gpus - (had.gpus if had else 0))
        if claim.sweep and not had and self._in_sweeps[claim.sweep] >= self._cap(claim.sweep):
            return BEHIND_IN_SWEEP
        if reason := self.obstacle(claim) or self._lack_of_gpus(claim, more):
            return reason
        self._gpus[claim.owner] += more
        self._in_sweeps[claim.sweep] += not had
        return ""

    def obstacle(self, claim: Claim) -> str:
        """What no other job's end would remove. A job that waits for this holds up nobody."""
        binding = self.rules.binding(claim.owner)
        if small := limits.never_fits(binding, claim.gpus):
            return (
                f"It asks for more GPUs than {small.whose} may now use: {small.gpus_in_words}. "
                "It goes on if staff raise that limit. Otherwise pause it, and resume it with fewer."
            )
        if reason := self.lack_of_hours(claim):
            return reason
        if full := next(filter(self._is_full, binding), None):
            return (
                f"It waits for storage: {full.whose} may keep {full.storage_in_words}, and that is used up. "
                "It goes on once finished jobs or datasets have been deleted to make room."
            )
        return ""

    def lack_of_hours(self, claim: Claim) -> str:
        spent = [each for each in self.rules.binding(claim.owner) if claim.gpus and self._is_spent(each)]
        if not spent:
            return ""
        last = max(spent, key=lambda each: limits.bounds(each.period, self._now)[1])
        renewal = limits.bounds(last.period, self._now)[1]
        return (
            f"It waits for GPU-hours: {last.whose} may use {last.hours_in_words}, and they are used up. "
            f"It goes on at 00:00 UTC on {renewal.day} {renewal:%B %Y}, or when staff raise that limit."
        )

    def excess(self, claim: Claim) -> str:
        """For a job that has its place, under a limit that may have been lowered since."""
        return self._lack_of_gpus(claim, 0, even_so=claim.gpus > 0)

    def _lack_of_gpus(self, claim: Claim, more: int, even_so: bool = False) -> str:
        binding = self.rules.binding(claim.owner) if more or even_so else []
        for each in binding:
            if each.gpus is None:
                continue
            if each in self._closed or sum(self._gpus[user] for user in each.users) + more > each.gpus:
                # Whatever is freed is now kept for this job, so that small ones cannot pass a large one for ever.
                # A job that its owner's own limit holds back keeps nothing from the rest of a group.
                self._closed.update(binding if each.group else [each])
                return (
                    f"It waits for GPUs: {each.whose} may use {each.gpus_in_words}. "
                    "It goes on once the jobs ahead of it have freed enough."
                )
        return ""

    def _is_spent(self, each: Limits) -> bool:
        if each.gpu_hours is not None and each not in self._no_hours:
            used = use.gpu_hours(each.users, limits.bounds(each.period, self._now)[0], self._now)
            self._no_hours[each] = sum(used.values()) >= each.gpu_hours
        return self._no_hours.get(each, False)

    def _is_full(self, each: Limits) -> bool:
        if each.storage is not None and each not in self._no_storage:
            self._no_storage[each] = use.storage(each.users).total() > each.storage
        return self._no_storage.get(each, False)

    def _cap(self, sweep_id: int) -> int:
        if sweep_id not in self._caps:
            self._caps[sweep_id] = Sweep.objects.filter(pk=sweep_id).values_list("at_once", flat=True).first() or 0
        return self._caps[sweep_id]

    @cached_property
    def _places(self) -> dict[int, Claim]:
        return use.places()

    @cached_property
    def _gpus(self) -> Counter[int]:
        return use.gpus(self._places.values())

    @cached_property
    def _in_sweeps(self) -> Counter[int | None]:
        return Counter(claim.sweep for claim in self._places.values())
