"""The training loader of a Hugging Face Trainer, and how far it was read."""

from __future__ import annotations

from typing import Any, Callable, Iterator

from ..record import Mark
from ..wrapping import Method, wrap
from .replay import Replay
from .tape import Tape, bare, is_persistent

_followed: list[Data] = []
_wrapped: set[type] = set()


class Data:
    """A pass's key is its epoch, and the batches that Trainer skipped for a checkpoint of the script's own."""

    def __init__(self, trainer: Any, module: Any) -> None:
        self.tape = Tape([])
        self.epoch = 0
        self.length: int | None = None
        self.is_left_to_trainer = False  # a corrected script has other epochs, so the tape is of no use
        self._trainer = trainer
        self._skip_first_batches = module.skip_first_batches
        self._loader = self._current = None
        self._skipped = 0
        self._replayed: Iterator[Any] | None = None
        self._is_iterating = False

    @property
    def is_taped(self) -> bool:
        return bool(self.tape.passes) and self.tape.passes[-1]["key"][0] == self.epoch

    @property
    def batches(self) -> int:
        return int(self.tape.passes[-1]["key"][1] + self.tape.passes[-1]["count"]) if self.is_taped else 0

    @property
    def is_at_end(self) -> bool:
        return self.batches == self.length or bool(getattr(self._current, "end_of_dataloader", False))

    def take(self, loader: Any) -> None:
        self._loader, self.tape = loader, Tape([loader])
        try:
            self.length = len(loader)
        except TypeError:
            self.length = None
        self._follow(loader, 0)

    def close(self) -> None:
        _followed.clear()

    def skip(self, original: Method, args: Any, kwargs: Any) -> Any:
        if self._replayed is not None:
            return self._current
        loader = original(*args, **kwargs)
        self._follow(loader, args[1] if len(args) > 1 else kwargs["num_batches"])
        return loader

    def iterate(self, loader: Any, step: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        is_ours = loader is self._loader or loader is self._current
        if not is_ours or self._is_iterating or self.tape.is_replaying:
            return step()
        iterator, self._replayed = self._replayed, None
        if iterator is None:
            if self.is_taped:  # a callback is reading the same loader
                return step()
            if loader is self._loader:
                self._current, self._skipped = loader, 0
            self._is_iterating = True  # a subclass's __iter__ calls that of its base
            try:
                iterator = self.tape.open((self.epoch, self._skipped), step)
            finally:
                self._is_iterating = False
        return _Taped(iterator, self.tape)

    def save(self) -> dict[str, Any]:
        loaders = getattr(self._trainer, "_eval_dataloaders", {})
        return {"length": self.length, "running": [key for key, each in loaders.items() if is_persistent(each)]}

    def load(self, own: dict[str, Any], mark: Mark, replay: Callable[..., Replay], recall: Callable[[], Any]) -> str:
        if self.is_left_to_trainer:
            return ""
        if not self.tape.remembers:
            recall()
        doubt = replay(self._begin).run(own["tape"], bool(mark.step), own["random"]["generators"], None)
        if not mark.step:
            self._replayed = None
        for key in own["data"]["running"]:
            is_named = isinstance(self._trainer.eval_dataset, dict) and key in self._trainer.eval_dataset
            if is_named or (key == "eval" and self._trainer.eval_dataset is not None):
                # Starting workers draws a seed, which the next evaluation must not do.
                iter(bare(self._trainer.get_eval_dataloader(key if is_named else None)))
        return doubt

    def _begin(self, key: tuple[int, int]) -> Iterator[Any]:
        epoch, skipped = key
        loader: Any = self._skip_first_batches(self._loader, skipped) if skipped else self._loader
        self._follow(loader, skipped)
        for owner in (loader, getattr(getattr(loader, "batch_sampler", None), "batch_sampler", None)):
            if hasattr(owner, "set_epoch"):
                owner.set_epoch(epoch)  # type: ignore[union-attr]
        iterator: Iterator[Any] = iter(loader)
        self._replayed = iterator
        return iterator

    def _follow(self, loader: Any, skipped: int) -> None:
        self._current, self._skipped = loader, skipped
        _followed[:] = [self]
        if type(loader) not in _wrapped:
            _wrapped.add(type(loader))
            wrap(type(loader), "__iter__", _iterate)


class _Taped:
    def __init__(self, iterator: Iterator[Any], tape: Tape) -> None:
        self._fetch = iterator.__next__
        self._tape = tape

    def __iter__(self) -> _Taped:
        return self

    def __next__(self) -> Any:
        return self._tape.fetch(self._fetch)


def _iterate(original: Method, args: Any, kwargs: Any) -> Any:
    return _followed[0].iterate(args[0], lambda: original(*args)) if _followed else original(*args)
