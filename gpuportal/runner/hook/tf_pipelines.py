"""What a tf.data pipeline remembers, and so how much of it a resume has to read again."""

from __future__ import annotations

import functools
import sys
import zlib
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

from . import tf_graphs
from .tf_graphs import internal
from .wrapping import Method, wrap

# From one iterator to the next, a pipeline keeps: nothing; how often it was begun; something that all reading changes.
NOTHING, BEGINNINGS, EVERYTHING = 0, 1, 2
# These begin their inputs again, or late.
RESTARTING = ("Repeat", "Concatenate", "DirectedInterleave", "ShuffleAndRepeat", "Choose")
WRITING_OPS = ("Assign", "ResourceScatter", "RngReadAndSkip", "RngSkip", "Stateful", "ResourceCountUpTo")
UNSEEDED = (
    "The tf.data pipeline draws random numbers without a seed, so they differ in every start: call tf.random.set_seed."
)
RACING = (
    "A parallel tf.data map draws random numbers, in an order that differs in every run: call "
    "tf.config.experimental.enable_op_determinism, or drop num_parallel_calls."
)
DIGEST_BYTES = 1_000_000
MOST_RESHUFFLES = 1000


@dataclass
class Pipeline:
    memory: int = NOTHING
    reshuffles: int = NOTHING  # the part of that which lies in shuffles
    is_opaque: bool = False
    has_cache: bool = False  # which fills only if it is read to its end
    runs_python: bool = False
    reasons: list[str] = field(default_factory=list)  # why no two runs of it agree
    keepers: list[Any] = field(default_factory=list)  # the stages that have the memory
    handles: list[Any] = field(default_factory=list)  # what its functions that write variables have captured

    @classmethod
    def of(cls, dataset: Any) -> Pipeline:
        pipeline = cls()
        dataset = undistributed(dataset)
        try:
            pipeline._add(dataset, False)
        except Exception:  # such as a distributed data set that does not keep its source
            pipeline.memory, pipeline.is_opaque = EVERYTHING, True
        return pipeline

    def reshuffle(self, times: int) -> None:
        """Move the shuffles on without reading, or a fresh order would be that of the first epochs again."""
        for stage in self.keepers:
            for _ in range(min(times, MOST_RESHUFFLES) if _reshuffles(stage) else 0):
                iter(stage)

    def _add(self, stage: Any, is_restarted: bool) -> None:
        kind = type(stage).__name__.lstrip("_")
        self.has_cache |= kind.startswith(("Cache", "Snapshot"))
        memory = (EVERYTHING if is_restarted else BEGINNINGS) if _reshuffles(stage) else NOTHING
        self.reshuffles = max(self.reshuffles, memory)
        for wrapper in stage._functions():
            memory = max(memory, self._add_function(wrapper.function, kind.startswith(("Parallel", "MapAndBatch"))))
        if memory:
            self.memory = max(self.memory, memory)
            self.keepers.append(stage)
        for source in stage._inputs():
            self._add(source, is_restarted or kind.startswith(RESTARTING))

    def _add_function(self, function: Any, is_parallel: bool) -> int:
        """Each iterator gets new kernels, so seeded random ops begin afresh in it."""
        nodes = tf_graphs.nodes(function)
        kinds = {node.op for node in nodes}
        draws = [node for node in nodes if tf_graphs.is_random(node)]
        shuffles = any(kind.startswith(("ShuffleDataset", "RandomDataset")) for kind in kinds)
        writes = any(kind.startswith(WRITING_OPS) and not kind.endswith("Call") for kind in kinds)
        is_deterministic = getattr(internal("framework.config"), "is_op_determinism_enabled", bool)()
        if not all(map(tf_graphs.is_seeded, draws)) or (shuffles and internal("eager.context").global_seed() is None):
            self.reasons.append(UNSEEDED)
        elif is_parallel and (draws or writes) and not is_deterministic:
            self.reasons.append(RACING)
        self.handles += function.captured_inputs if writes else []
        runs_python = bool(kinds & tf_graphs.PYTHON_OPS)
        self.runs_python |= runs_python
        holds_dataset = any(each.dtype.name == "variant" for each in function.captured_inputs)
        return EVERYTHING if runs_python or writes or holds_dataset else NOTHING


def undistributed(dataset: Any) -> Any:
    original = getattr(dataset, "_original_dataset", None)
    return dataset if original is None else original


def stages(dataset: Any) -> Iterator[Any]:
    yield dataset
    for source in getattr(dataset, "_inputs", list)():
        yield from stages(source)


def is_dataset(value: Any) -> bool:
    names = ("DatasetV2", "DistributedDatasetInterface")
    return any(base.__name__ in names and base.__module__.startswith("tensorflow") for base in type(value).__mro__)


def digest(batch: Any) -> int:
    """Of the beginning of each of its arrays."""
    tf, numpy, total = sys.modules["tensorflow"], sys.modules["numpy"], 0
    for part in tf.nest.flatten(batch):
        part = getattr(part, "flat_values", part)
        if isinstance(part, (tf.Tensor, numpy.ndarray)):
            array = numpy.asarray(part).ravel()
            head = array[: DIGEST_BYTES // array.itemsize]
            total = zlib.crc32(repr(head[:100].tolist()).encode() if array.dtype.hasobject else head.tobytes(), total)
    return total


class Iterators:
    """Tells whoever listens of the data sets that are made, and of iterators that are begun and read eagerly."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.on_make: Callable[[Any], None] | None = None
        self.on_begin: Callable[[Any, Any], None] | None = None  # gets the iterator and its data set
        self.on_read: Callable[[Any, Any, bool], None] | None = None  # the iterator, its answer, if that is an Optional
        self._is_eager = internal("eager.context").executing_eagerly
        kind = internal("data.ops.iterator_ops").OwnedIterator
        wrap(kind, "_create_iterator", self._begin)
        wrap(kind, "get_next_as_optional", functools.partial(self._read, True))
        wrap(kind, "_next_internal", functools.partial(self._read, False))
        wrap(internal("data.ops.dataset_ops").DatasetV2, "__init__", self._make)

    def release(self) -> None:
        self.on_make = self.on_begin = self.on_read = None

    def _make(self, original: Method, args: Any, kwargs: Any) -> Any:
        self._tell(self.on_make, args[0])
        return original(*args, **kwargs)

    def _begin(self, original: Method, args: Any, kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        self._tell(self.on_begin, *args, *kwargs.values())
        return result

    def _read(self, is_optional: bool, original: Method, args: Any, kwargs: Any) -> Any:
        answer = None
        try:
            answer = original(*args, **kwargs)
            return answer
        finally:
            self._tell(self.on_read, args[0], answer, is_optional)

    def _tell(self, listener: Callable[..., None] | None, *news: Any) -> None:
        try:
            if listener and self._is_eager():
                listener(*news)
        except Exception as error:
            self.faults = [f"The runner could not follow a tf.data pipeline ({type(error).__name__})."]


iterators = functools.lru_cache(maxsize=1)(Iterators)


def _reshuffles(stage: Any) -> bool:
    if type(stage).__name__ == "_ShuffleAndRepeatDataset":
        return True
    return bool(getattr(stage, "_reshuffle_each_iteration", False) or getattr(stage, "_rerandomize", False))
