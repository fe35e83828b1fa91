"""Where a fit call is in its data, and what it has seen there."""

from __future__ import annotations

import collections
import functools
import sys
from typing import Any

from .. import tf_pipelines
from ..wrapping import Method, wrap

TRAIN, TEST = 0, 1
PAIRS_KEPT, READ_AHEAD = 8, 3


class Tally:
    """A run is one call of the train or test function: one batch, or `steps_per_execution` of them."""

    def __init__(self) -> None:
        self.epoch = -1
        self.phase = TRAIN
        self.runs: dict[int, list[int]] = {}  # of each epoch, by phase
        self.batches = [0, 0]  # of this epoch
        self.logs: list[Any] = [{}, {}]  # of each phase's last run
        self.just_read: Any = None  # the Optional that Keras 3 takes its batch from
        self._kept: dict[tuple[int, bool], tuple[str, Any]] = {}
        self._pairs: dict[int, collections.deque[int]] = {}
        self._previous: dict[int, int] = {}

    @property
    def run(self) -> int:
        return self.runs[self.epoch][self.phase]

    @property
    def sees_batches(self) -> bool:
        return bool(self._kept or self._pairs)

    def begin_epoch(self, epoch: int) -> None:
        self.epoch, self.phase, self.batches = epoch, TRAIN, [0, 0]
        self.runs[epoch] = [0, 0]

    def count(self, batch: int, logs: Any) -> None:
        if self.just_read is not None:
            self._kept[self.phase, self.run == 0] = (f"{self.epoch}/{self.phase}/{self.run}", self.just_read)
            self.just_read = None
        self.runs[self.epoch][self.phase] += 1
        self.batches[self.phase], self.logs[self.phase] = int(batch) + 1, logs

    def note_generated(self, source: int, batch: Any) -> None:
        """Keras 2 reads inside its graph, so a batch shows only as Python yields it, some way ahead of the training."""
        digest = tf_pipelines.digest(batch)
        pairs = self._pairs.setdefault(source, collections.deque(maxlen=PAIRS_KEPT + 2 * READ_AHEAD))
        pairs.append(digest ^ (self._previous.get(source, 0) >> 1))
        self._previous[source] = digest

    def evidence(self) -> dict[str, Any]:
        """Digests of each phase's first and last batch, or of the last few that Python yielded."""
        return {"batches": self._digests(), "pairs": [list(each)[-PAIRS_KEPT:] for each in list(self._pairs.values())]}

    def bears_out(self, evidence: dict[str, Any]) -> bool:
        digests = self._digests()
        if any(digests.get(place, digest) != digest for place, digest in evidence["batches"].items()):
            return False
        for then, now in zip(evidence["pairs"], list(self._pairs.values())):
            seen = set(now.copy())
            if sum(pair in seen for pair in then) < max(1, len(then) - READ_AHEAD):
                return False
        return True

    def _digests(self) -> dict[str, int]:
        return {
            place: tf_pipelines.digest(optional.get_value())
            for place, optional in self._kept.values()
            if optional.has_value()
        }


class Yields:
    """Shows a tally the batches of Keras 2's generators and Sequences."""

    def __init__(self, module: str) -> None:
        self._tally: Tally | None = None
        self._sources: list[Any] = []
        self.is_open = False  # to new sources: a callback may predict from a generator of its own
        wrap(sys.modules[module].GeneratorDataAdapter, "_standardize_batch", self._note)

    def show(self, tally: Tally | None) -> None:
        self._tally, self._sources, self.is_open = tally, [], tally is not None

    def _note(self, original: Method, args: Any, kwargs: Any) -> Any:
        batch, tally, sources = original(*args, **kwargs), self._tally, self._sources
        if self.is_open and args[0] not in sources:
            sources.append(args[0])
        if tally and args[0] in sources:
            tally.note_generated(sources.index(args[0]), batch)
        return batch


yields = functools.lru_cache(maxsize=None)(Yields)
