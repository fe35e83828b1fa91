"""What TensorFlow keeps out of sight in a script's own loop: the state of shuffles, and of random ops in functions.

Variables, open iterators and Python's own state are in sight, and are restored after this.
"""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any, Mapping

from . import tf_pipelines
from .budget import Budget
from .tf_kernels import Kernels
from .tf_pipelines import BEGINNINGS, EVERYTHING, Pipeline
from .tf_seeds import TfSeeds

if TYPE_CHECKING:
    from types import FrameType

    from .state import Scope
    from .training import Training

OUT_OF_REACH = "A shuffled tf.data pipeline is read in a way that a resume cannot repeat."
IN_FUNCTION = "A shuffled tf.data pipeline is read inside a tf.function, or through a distribution strategy."
USED_BEFORE = "A tf.function that draws random numbers may have been used by a loop that was not run again."

_skipped_sites: set[str] = set()


def in_loop(scope: Scope, frame: FrameType, training: Training) -> Hidden | None:
    if "tensorflow.python.data.ops.iterator_ops" not in sys.modules:
        return None
    variables = {**frame.f_globals, **frame.f_locals}  # `gpuportal.epochs` need not be given the data
    datasets = {name: value for name, value in variables.items() if tf_pipelines.is_dataset(value)}
    datasets.update(scope.objects_at_entry(tf_pipelines.is_dataset))
    return Hidden(datasets, training.seeding.tensorflow, str(training.call))


class Hidden:
    """Made at the loop's entry. The names of `datasets` must be the same in every start."""

    def __init__(self, datasets: Mapping[str, Any], seeds: TfSeeds, call: str) -> None:
        self._datasets = dict(datasets)
        self._names = {id(dataset): name for name, dataset in datasets.items()}
        self._pipelines: dict[str, Pipeline] = {}
        self._kernels = Kernels(seeds, call)
        self._reasons: dict[str, None] = {}
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._open: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._passes: list[list[Any]] = []  # a name, the batches to read, and how often in a row
        self._recent: dict[int, list[list[Any]]] = {}  # the same, by iterator, while it may still be read
        self._digests: dict[str, int] = {}
        self._expected: set[str] = set()
        self._kernels.watch()
        self._listen()

    def describe(self) -> dict[str, Any]:
        self._settle()
        still_open = [each for passes in self._recent.values() for each in passes]
        return {"passes": self._passes + still_open, "digests": self._digests, "kernels": self._kernels.describe()}

    def inexact(self) -> list[str]:
        reasons = [*self._reasons, *self._kernels.inexact(), *tf_pipelines.iterators().faults]
        unseen = [
            name for name, each in self._datasets.items() if self._kernels.reads_data or not hasattr(each, "_inputs")
        ]
        if any(self._pipeline(name).reshuffles or self._pipeline(name).is_opaque for name in unseen):
            reasons.append(IN_FUNCTION)
        if self._kernels.reads_data:
            reasons += [reason for name in unseen for reason in self._pipeline(name).reasons]
        if (self._kernels.describe().keys() - self._expected) & _skipped_sites:
            reasons.append(USED_BEFORE)
        return [_as_clause(reason) for reason in dict.fromkeys(reasons)]

    def restore(self, described: dict[str, Any], budget: Budget) -> list[str]:
        """At the loop's entry, before its variables are restored. Return why it could not be exact."""
        self._kernels.expect(described["kernels"])
        self._expected = set(described["kernels"])
        _skipped_sites.update(self._expected)
        tf_pipelines.iterators().release()
        try:
            reason = self._replay(described, budget)
        finally:
            self._listen()
        self._passes, self._digests = described["passes"], described["digests"]
        return [_as_clause(reason)] if reason else []

    def release(self) -> None:
        self._kernels.release()
        tf_pipelines.iterators().release()

    def _listen(self) -> None:
        iterators = tf_pipelines.iterators()
        iterators.on_make, iterators.on_begin, iterators.on_read = self._note_made, self._note_begin, self._note_read

    def _pipeline(self, name: str) -> Pipeline:
        if name not in self._pipelines:
            self._pipelines[name] = Pipeline.of(self._datasets[name])
        return self._pipelines[name]

    def _replay(self, described: dict[str, Any], budget: Budget) -> str | None:
        digests, is_late = {}, False
        for name, batches, times in described["passes"]:
            if name not in self._datasets:
                return f"The data set {name} is gone."
            for _ in range(times):
                iterator = iter(self._datasets[name])  # even when late, or the first epochs' order would come again
                for number in range(batches):
                    is_late = is_late or budget.is_spent()
                    batch = None if is_late else next(iterator, None)
                    if batch is None:
                        break
                    if number == 0:
                        digests[name] = tf_pipelines.digest(batch)
        if is_late:
            return f"Reading the tf.data pipelines again would take more than {budget.seconds:g} s."
        if any(digests.get(name) != digest for name, digest in described["digests"].items()):
            return "A tf.data pipeline was read again, but gave other batches than before."
        return None

    def _note_made(self, dataset: Any) -> None:
        self._made[id(dataset)] = dataset

    def _note_begin(self, iterator: Any, dataset: Any) -> None:
        name = self._names.get(id(dataset))
        pipeline = self._pipeline(name) if name else Pipeline.of(dataset)
        self._reasons.update(dict.fromkeys(pipeline.reasons))
        self._settle()
        sources = self._shuffled_sources(dataset) if pipeline.reshuffles else []
        if sources and not name and pipeline.reshuffles == EVERYTHING:
            self._reasons[OUT_OF_REACH] = None
        elif sources:
            self._open[id(iterator)] = iterator
            self._recent[id(iterator)] = [[source, 0, 1] for source in sources]
            iterator._gpuportal_name = name

    def _shuffled_sources(self, stage: Any) -> list[str]:
        """A stage that the loop itself has made is made again."""
        name = self._names.get(id(stage))
        if name:
            return [name] if self._pipeline(name).reshuffles else []
        if id(stage) not in self._made and Pipeline.of(stage).reshuffles:
            self._reasons[OUT_OF_REACH] = None
            return []
        return [name for source in stage._inputs() for name in self._shuffled_sources(source)]

    def _note_read(self, iterator: Any, batch: Any, is_optional: bool) -> None:
        for each in self._recent.get(id(iterator), ()) if id(iterator) in self._open else ():
            name, pipeline = each[0], self._pipeline(each[0])
            if each[1] == 0:
                self._digests.pop(name, None)
                is_comparable = iterator._gpuportal_name and not is_optional and not pipeline.reasons
                if is_comparable and pipeline.memory == pipeline.reshuffles and not pipeline.runs_python:
                    self._digests[name] = tf_pipelines.digest(batch)
            # A cache fills only when it is read to its end, and then ends the shuffling before it.
            is_first = not any(name == earlier[0] for earlier in self._passes)
            needs_all = pipeline.reshuffles != BEGINNINGS or (pipeline.has_cache and is_first)
            each[1] = each[1] + 1 if needs_all else 1

    def _settle(self) -> None:
        for key in [key for key in self._recent if key not in self._open]:
            for name, batches, _ in self._recent.pop(key):
                last = next((each for each in reversed(self._passes[-4:]) if each[0] == name), None)
                if last and last[1] == batches:
                    last[2] += 1
                else:
                    self._passes.append([name, batches, 1])


def _as_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].rstrip(".")
