"""Carry the random state of a DataLoader's persistent workers from one start to the next."""

from __future__ import annotations

import functools
import inspect
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from . import in_worker
from .kinds.base import dict_of
from .place import Place
from .rebuild import Rebuild
from .walk import Walk

ANSWER_SECONDS = 60  # a worker first finishes the batches that it was asked for
_POLL_SECONDS = 0.001


class Workers:
    def __init__(self, entry: Walk, place: Place) -> None:
        self._place = place
        self._silent: set[int] = set()
        self._at_entry = {number: self._numbers(loader) for number, loader in _persistent(entry).items()}

    def read(self, walk: Walk) -> tuple[dict[int, list[Any]], list[str]]:
        """The state of each worker of the loaders that answer, and why a resume would differ even so."""
        states, doubts = {}, []
        for number, loader in _persistent(walk).items():
            if not walk.nodes[number].meta or number in self._silent:
                continue
            answers = self._ask(loader, None)
            if answers is None:
                self._silent.add(number)
                continue
            states[number] = answers
            fresh = self._at_entry[number] if number in self._at_entry else self._numbers(loader)
            own = [path for each in answers for path, text in each["numbers"].items() if fresh.get(path) != text]
            if own and not (loader.worker_init_fn and loader._dataset_kind):  # which deals out an iterable's shards
                doubts.append(f"the persistent workers of `{walk.path(number)}` have their own `{own[0]}`")
        return states, doubts

    def write(self, states: dict[int, list[Any]], rebuild: Rebuild) -> list[str]:
        """Return why the bits will differ, if they will."""
        doubts = []
        for number, wanted in states.items():
            answers = self._ask(rebuild.objects[number], wanted) if number in rebuild.objects else None
            if answers is None or not all(map(_agree, wanted, answers)):
                path = rebuild.plan.saved.path(number)
                doubts.append(f"the persistent workers of `{path}` could not be given their random state")
        return doubts

    def _modules(self) -> list[str]:
        return [name for name in list(sys.modules) if self._place.owns_module(name)]

    def _numbers(self, loader: Any) -> dict[str, str]:
        """Those that a worker would have if it started now."""
        return in_worker.Holdings(loader.dataset, loader.collate_fn, self._modules()).numbers

    def _ask(self, loader: Any, wanted: list[Any] | None) -> list[Any] | None:
        iterator = dict_of(dict_of(loader).get("_iterator"))
        queues, processes = iterator.get("_index_queues"), iterator.get("_workers", ())
        if not queues or iterator.get("_shutdown") or (wanted and len(wanted) != len(queues)):
            return None
        modules, deadline = self._modules(), time.monotonic() + ANSWER_SECONDS
        try:
            with tempfile.TemporaryDirectory() as folder:
                files = [Path(folder, str(worker)) for worker in range(len(queues))]
                for worker, file in enumerate(files):
                    queues[worker].put(
                        _Request(str(file), modules, pickle.dumps(wanted[worker], 4) if wanted else None)
                    )
                while not all(file.exists() for file in files):
                    if time.monotonic() > deadline or not all(process.is_alive() for process in processes):
                        return None
                    time.sleep(_POLL_SECONDS)
                return [pickle.loads(file.read_bytes()) for file in files]
        except (OSError, EOFError):
            return None


class _Request:
    """Is served as the worker unpickles it. `Empty` then has the worker wait on, as if nothing had come."""

    def __init__(self, *arguments: Any) -> None:
        self._text, self._arguments = _program(), arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (self._text, {"__name__": "in_worker", "arguments": self._arguments})


@functools.lru_cache(maxsize=1)
def _program() -> str:
    return f"{inspect.getsource(in_worker)}\nserve(*arguments)\nraise sys.modules['queue'].Empty\n"


def _persistent(walk: Walk) -> dict[int, Any]:
    loaders = {number: walk.objects[number] for number, node in walk.nodes.items() if node.kind == "Loader"}
    return {number: loader for number, loader in loaders.items() if dict_of(loader).get("persistent_workers")}


def _agree(wanted: dict[str, Any], present: dict[str, Any]) -> bool:
    return all(present["generators"].get(path) == state for path, state in wanted["generators"].items())
