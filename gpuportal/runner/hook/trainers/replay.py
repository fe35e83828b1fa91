"""Read the training data again by a tape, without training, within a time budget."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

import torch

from ..budget import Budget
from .generators import States
from .tape import OPENING, RECENT, Tape, bare, is_persistent, keeps_drawing

SLOW = "Reading the input again would take more than {seconds:.0f} s, so "
FRESH_WORKERS = SLOW + "the loader's persistent workers begin with fresh random states. The data order is kept."
SKIPPED = SLOW + "the finished batches were skipped unread. What the loader draws for later ones is fresh."
FRESH_ORDER = SLOW + "the epoch goes on with a fresh data order."
DIFFERS = "The loader did not give the same batches again, so the epoch goes on with another data order or other draws."


class Replay:
    """`begin` makes the framework's iterator for a pass's key. `agree` gives all ranks the first one's answer."""

    def __init__(
        self, tape: Tape, begin: Callable[[Any], Iterator[Any]], agree: Callable[[bool], bool], budget: Budget
    ) -> None:
        self._tape = tape
        self._begin = begin
        self._agree = agree
        self._budget = budget

    def run(self, saved: dict[str, Any], in_epoch: bool, final: States, live: Iterator[Any] | None) -> str:
        """Return why the result is not exact, if so. `live` is the first pass, if the framework has begun it."""
        tape, passes = self._tape, saved["passes"]
        tape.is_replaying = True
        tape.find_generators()
        try:
            earlier = passes[:-1] if in_epoch else passes if tape.is_persistent else []
            doubt = ""
            if tape.is_persistent and tape.draws_order_once and not self._agree(keeps_drawing(tape.loaders[0])):
                if not (in_epoch and passes[-1]["is_first"]):
                    iter(bare(tape.loaders[0]))  # starting workers draws a seed, which later passes must not do
            elif not self._play_all(earlier, live) and tape.is_persistent:
                self._replace_workers(final)
                doubt = FRESH_WORKERS
            if in_epoch:
                doubt = self._play_last(saved, final, live if passes[-1]["is_first"] else None, doubt)
        finally:
            tape.is_replaying = False
        tape.go_on_from(saved)
        return doubt.format(seconds=self._budget.seconds)

    def _play_all(self, passes: list[dict[str, Any]], live: Iterator[Any] | None) -> bool:
        done, total = 0, sum(each["count"] for each in passes)
        for each in passes:
            # The first pass also starts the workers, so it says little about the others.
            if self._agree(each is not passes[0] and done > passes[0]["count"] and self._is_hopeless(done, total)):
                return False
            iterator = live if live is not None and each["is_first"] else self._open(each)
            if self._fetch(iterator, each["states"], range(each["count"]), timed=True) < each["count"]:
                return False
            done += each["count"]
        return True

    def _play_last(self, saved: dict[str, Any], final: States, live: Iterator[Any] | None, doubt: str) -> str:
        tape, last = self._tape, saved["passes"][-1]
        count, states = last["count"], {**last["states"], **dict(saved["recent"])}
        iterator = self._open(last) if live is None else live
        done = self._fetch(iterator, states, range(min(count, 1)))
        needs_reading = tape.has_workers or not tape.draws_order_once
        if needs_reading:
            done = self._fetch(iterator, states, range(done, count), timed=True)
        if done < count and not tape.is_indexed:
            tape.generators.write(final)
            self._begin(last["key"])
            return FRESH_ORDER
        ahead = (
            max(loader.num_workers * (loader.prefetch_factor or 0) for loader in tape.loaders) if done < count else 0
        )
        skipped = max(count - done - ahead - RECENT, 0)
        with _skipping(skipped):
            self._fetch(iterator, states, range(done + skipped, count))
        if doubt or (skipped and needs_reading):
            return doubt or SKIPPED
        then, now = saved["last_batch"], tape.last_batch()
        return "" if len(then) == len(now) and all(old in (None, new) for old, new in zip(then, now)) else DIFFERS

    def _open(self, one: dict[str, Any]) -> Iterator[Any]:
        self._tape.generators.write(one["states"][OPENING])
        return self._begin(one["key"])

    def _fetch(self, iterator: Iterator[Any], states: dict[int, States], numbers: range, timed: bool = False) -> int:
        """Return the number of the first batch that was not fetched."""
        for number in numbers:
            if timed and self._agree(self._budget.is_spent()):
                return number
            self._tape.generators.write(states.get(number, {}))
            self._tape.note(next(iterator, None))
            if not number:
                self._tape.find_generators()
        return numbers.stop

    def _is_hopeless(self, done: int, total: int) -> bool:
        return self._budget.spent * total / done > 2 * self._budget.seconds

    def _replace_workers(self, final: States) -> None:
        """With their first seeds, they would draw what they drew in the first epochs."""
        self._tape.generators.write(final)
        for loader in map(bare, filter(is_persistent, self._tape.loaders)):
            if loader._iterator is not None:
                loader._iterator._shutdown_workers()
                loader._iterator = None
            iter(loader)


@contextlib.contextmanager
def _skipping(count: int) -> Iterator[None]:
    """Each of PyTorch's iterators passes over that many batches of indices, at its next one."""
    kind = torch.utils.data.dataloader._BaseDataLoaderIter
    original, done = kind._next_index, []

    def next_index(iterator: Any) -> Any:
        if iterator not in done:
            done.append(iterator)
            for _ in range(count):
                original(iterator)
        return original(iterator)

    kind._next_index = next_index
    try:
        yield
    finally:
        kind._next_index = original
