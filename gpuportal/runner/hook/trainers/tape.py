"""Record how the training data was read, so that a resume can bring the loaders to the same place.

An iterator cannot be saved. But it does the same again if it finds the random generators as they were at each of its
draws. Training draws from them in between, so those states are what the tape keeps.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from typing import Any, Callable, Iterator

import torch

from ..state.kinds.loaders import workers_draw
from ..timing import stopwatch
from ..timing.targets import DATA
from . import digests
from .generators import Generators, States

RECENT = 3  # batches: the last one, and those that a framework fetches ahead
MOST_STATES = 1000
LIBRARIES = ("torch", "accelerate", "transformers", "lightning", "lightning_fabric", "pytorch_lightning", "builtins")
OPENING = -1


class Tape:
    """A pass is one iterator: its `key`, the `count` of its fetches, and `states` by the number of the fetch."""

    def __init__(self, loaders: list[Any]) -> None:
        self.loaders = loaders
        self.passes: list[dict[str, Any]] = []
        self.is_replaying = self.is_indexed = self.is_persistent = self.has_workers = False
        self.generators, has_own_order = Generators([]), True
        self._fault: Exception | None = None
        with self._recording():
            self.generators = Generators(loaders)
            self.is_indexed = all(map(_is_indexed, loaders))
            self.is_persistent = any(map(is_persistent, loaders))
            self.has_workers = any(getattr(loader, "num_workers", 0) for loader in loaders)
            has_own_order = not self.is_indexed or not all(map(_has_library_sampler, loaders))
        # Such loaders may carry anything from one pass to the next.
        self.remembers = self.is_persistent or has_own_order
        self.draws_order_once = len(loaders) == 1 and not has_own_order
        self._left: States = {}  # as the loaders' last draws left them
        self._recent: collections.deque[tuple[int, States]] = collections.deque(maxlen=RECENT)
        self._last_batch: list[tuple[Any, int]] = []

    def open(self, key: Any, call: Callable[[], Any]) -> Any:
        if self.is_replaying:
            return call()
        is_first = not self.passes
        if not self.remembers:
            self.passes = []
        elif sum(len(each["states"]) - 2 for each in self.passes) > MOST_STATES:
            for each in self.passes:
                each["states"] = {number: states for number, states in each["states"].items() if number < 1}
        self.passes.append({"key": key, "is_first": is_first, "count": 0, "states": {OPENING: self._read()}})
        self._left, self._last_batch = {}, []
        self._recent.clear()
        return call()

    def fetch(self, call: Callable[[], Any]) -> Any:
        call = functools.partial(stopwatch.spend, DATA, call, (), {})
        if self.is_replaying or not self.passes:
            return call()
        current = self.passes[-1]
        number = current["count"]
        current["count"] += 1
        if number and self.draws_order_once and self.has_workers:
            return self.note(call())
        before = self._read()
        self._recent.append((number, before))
        if not number:
            current["states"][0] = before
        batch = call()
        if not number:
            self.find_generators()
        if not self.draws_order_once and len(current["states"]) < MOST_STATES:
            drawn = dict(self._read().items() - before.items())
            disturbed = {name: before.get(name) for name in drawn if before.get(name) != self._left.get(name)}
            if disturbed and number:
                current["states"][number] = disturbed
            self._left.update(drawn)
        return self.note(batch)

    def find_generators(self) -> None:
        """A collator may make its own at its first batch, and a data set one for each epoch."""
        with self._recording():
            self.generators = Generators(self.loaders)

    def note(self, batch: Any) -> Any:
        with self._recording():
            self._last_batch = [(each, each._version) for each in digests.tensors(batch) if not each.is_inference()]
        return batch

    def last_batch(self) -> list[str | None]:
        """None for a tensor that training has changed in place."""
        return [digests.digest(each) if each._version == version else None for each, version in self._last_batch]

    def save(self) -> dict[str, Any]:
        if self._fault:
            raise self._fault
        return {"passes": self.passes, "recent": list(self._recent), "last_batch": self.last_batch()}

    def go_on_from(self, saved: dict[str, Any]) -> None:
        self.passes, self._left = saved["passes"], {}
        self._recent.clear()
        self._recent.extend(saved["recent"])

    def _read(self) -> States:
        with self._recording():
            return self.generators.read()
        return {}

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        """A fault is kept for the next save to report, since here it would end the training."""
        try:
            yield
        except Exception as error:
            self._fault = error


def is_persistent(loader: Any) -> bool:
    return bool(getattr(loader, "persistent_workers", False) and getattr(loader, "num_workers", 0))


def keeps_drawing(loader: Any) -> bool:
    """Whether its workers carry random states from one pass to the next."""
    return is_persistent(loader) and workers_draw(bare(loader), Generators([loader]).read)


def bare(loader: Any) -> Any:
    """PyTorch's own loader inside Accelerate's."""
    return getattr(loader, "base_dataloader", loader)


def _is_indexed(loader: Any) -> bool:
    data = torch.utils.data
    return isinstance(loader, data.DataLoader) and not isinstance(loader.dataset, data.IterableDataset)


def _has_library_sampler(owner: Any) -> bool:
    samplers = (getattr(owner, name, None) for name in ("batch_sampler", "sampler", "_sampler"))
    return all(
        type(each).__module__.partition(".")[0] in LIBRARIES and _has_library_sampler(each)
        for each in samplers
        if each is not None
    ) and not hasattr(getattr(owner, "dataset", None), "_sampler")  # Lightning's wrapper round a script's sampler
