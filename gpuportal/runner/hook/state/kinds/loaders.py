"""PyTorch's DataLoader and its iterators."""

from __future__ import annotations

import os
import select
import signal
import warnings
from typing import TYPE_CHECKING, Any, Callable

from ..errors import Obstacle
from ..nodes import Node
from .base import KINDS, Kind, attributes, dict_of
from .objects import Instance

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader

_PROBE_SECONDS = 20
_PROBE_SAMPLES = 16
_LONGEST_PASS = 2_000_000


class Loader(Instance):
    """Persistent workers take their seed from the global generator once, so they must be running before it is set."""

    build_order = 1

    def read(self, value: Any, reader: Reader) -> Node:
        attrs = attributes(value)
        return Node(attrs, meta=attrs.pop("_iterator", None) is not None)

    def prepare(self, value: Any, node: Node, rebuild: Rebuild) -> bool:
        if "dataset" in dict_of(value):
            self._start(value, node)
        return False

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        super().fill(value, node, rebuild)
        dict_of(value).setdefault("_iterator", None)
        rebuild.afterwards.append(lambda: self._start(value, node))

    def _start(self, loader: Any, node: Node) -> None:
        if node.meta and loader._iterator is None:
            generator = loader.generator
            state = generator and generator.get_state()
            iter(loader)
            if generator:
                generator.set_state(state)


def workers_draw(loader: Any, random_state: Callable[[], Any]) -> bool:
    """Whether loading draws random numbers. A forked copy tries it, as a worker would, so nothing here changes."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = os.fork()
    if not child:
        try:
            import itertools

            import torch

            torch.set_num_threads(1)
            before, dataset = random_state(), loader.dataset
            if isinstance(dataset, torch.utils.data.IterableDataset):
                samples = list(itertools.islice(dataset, _PROBE_SAMPLES))
            else:
                samples = [dataset[i] for i in range(0, len(dataset), max(1, len(dataset) // _PROBE_SAMPLES))]
            loader.collate_fn(samples if loader.batch_sampler is not None else samples[0])
            os.write(writing, b"same" if random_state() == before else b"drew")
        finally:
            os._exit(0)
    os.close(writing)
    try:
        return not select.select([reading], [], [], _PROBE_SECONDS)[0] or os.read(reading, 4) != b"same"
    finally:
        os.close(reading)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _has_settled_order(sampler: Any) -> bool:
    """Whether the rest of a pass that has begun can be listed without drawing from a generator that others use."""
    cls = type(sampler)
    if not cls.__module__.startswith("torch.utils.data") or len(sampler) > _LONGEST_PASS:
        return False
    if cls.__name__ == "BatchSampler":
        return _has_settled_order(sampler.sampler)
    if cls.__name__ == "RandomSampler":
        return sampler.generator is None
    return cls.__name__ in ("SequentialSampler", "SubsetRandomSampler", "WeightedRandomSampler", "DistributedSampler")


class Batches(Instance):
    """`iter(loader)` without workers. The generator of its indices is exchanged for an iterator over the same ones."""

    def refine(self, value: Any, reader: Reader) -> Kind:
        own = dict_of(value)
        sampler = own["_index_sampler"]
        is_simple = not own["_num_workers"] and own["_dataset_kind"] == 0 and _has_settled_order(sampler)
        return self if is_simple else KINDS["Prefetching"]

    def read(self, value: Any, reader: Reader) -> Node:
        own = dict_of(value)
        is_lazy = hasattr(own["_sampler_iter"], "gi_frame")
        if is_lazy and own["_num_yielded"]:
            own["_sampler_iter"], is_lazy = iter(list(own["_sampler_iter"])), False
        attrs = attributes(value)
        if is_lazy:
            attrs["_sampler_iter"] = None  # it has not begun, and will draw its seed when it does
        return Node(attrs)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        super().fill(value, node, rebuild)
        if value._sampler_iter is None:
            value._sampler_iter = iter(value._index_sampler)


class Prefetching(Kind):
    """An iterator whose position lies in its workers or in the user's generator."""

    fixed = needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({"<dataset>": value._dataset}, meta=value._num_yielded)

    def recipe(self, value: Any, reader: Reader) -> Any:
        raise Obstacle("is an iterator over a DataLoader that stays open from one epoch to the next")
