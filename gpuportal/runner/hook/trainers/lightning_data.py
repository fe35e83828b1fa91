"""Lightning's training and validation loaders: when each was made, and how far it was read."""

from __future__ import annotations

from typing import Any, Callable, Iterator

from ..record import Mark
from .generators import Generators
from .replay import Replay
from .tape import Tape, is_persistent


class Data:
    def __init__(self, trainer: Any) -> None:
        self.tape = Tape([])
        self._trainer = trainer
        self._fit_loop = trainer.fit_loop
        self._loops = {"train": trainer.fit_loop, "val": trainer.fit_loop.epoch_loop.val_loop}
        self._made: dict[str, dict[str, Any]] = {}
        self._fetcher: Any = None

    @property
    def is_taped(self) -> bool:
        """It is not if `training_step` takes the iterator and fetches for itself."""
        return self._fetcher is not None and self._fetcher is self._fit_loop._data_fetcher

    def set_up(self, step: Callable[[], Any], loop: Any) -> None:
        """A loader may depend on the epoch in which it was made, and on the draws of that moment."""
        name = next((name for name, each in self._loops.items() if each is loop), None)
        may_make = name and (loop._combined_loader is None or self._trainer.reload_dataloaders_every_n_epochs)
        random, before = Generators([]).read() if may_make else {}, self._identity(loop)
        step()
        if name and self._identity(loop) is not before:
            self._made[name] = {"epoch": self._trainer.current_epoch, "random": random}
            if name == "train" and not self.is_taped:
                self.tape = Tape(_loaders(loop))

    def unreplayed(self) -> list[Any]:
        return _loaders(self._loops["val"]) + ([] if self.is_taped else self.tape.loaders)

    def open(self, step: Callable[[], Any]) -> Any:
        if not self.is_taped:
            self._fetcher = self._fit_loop._data_fetcher
            self.tape = Tape(_loaders(self._fit_loop))
        return self.tape.open(self._trainer.current_epoch, step)

    def save(self) -> dict[str, Any]:
        validation = _loaders(self._loops["val"])
        return {
            "made": dict(self._made),
            "fetched": self._fit_loop._data_fetcher.fetched,
            "reloaded": (self._fit_loop._last_train_dl_reload_epoch, self._loops["val"]._last_val_dl_reload_epoch),
            "running": [is_persistent(each) and each._iterator is not None for each in validation],
            "validation_random": Generators(validation).read(),
        }

    def load(self, own: dict[str, Any], mark: Mark, replay: Callable[..., Replay], recall: Callable[[], Any]) -> str:
        saved, reloads = own["data"], self._trainer.reload_dataloaders_every_n_epochs
        stale = [
            name
            for name, made in saved["made"].items()
            if name not in self._made or (reloads and made["epoch"] != self._made[name]["epoch"])
        ]
        if "train" in stale or not self.tape.remembers:
            recall()
        for name in stale:
            self._make_again(name, saved["made"][name])
        self._fit_loop._last_train_dl_reload_epoch, self._loops["val"]._last_val_dl_reload_epoch = saved["reloaded"]
        doubt = ""
        if self.is_taped:
            live = self._fetcher if [each["count"] for each in self.tape.passes] == [0] else None
            doubt = replay(self._begin).run(own["tape"], bool(mark.step), own["random"]["generators"], live)
        if mark.step:
            fetcher = self._fetcher
            fetcher.fetched = saved["fetched"]
            fetcher.done = fetcher.done or (fetcher.length is not None and fetcher.fetched >= fetcher.length)
        validation = _loaders(self._loops["val"])
        for loader, was_running in zip(validation, saved["running"]):
            if was_running and is_persistent(loader) and loader._iterator is None:
                iter(loader)  # starting workers draws a seed, which the next validation must not do
        Generators(validation).write(saved["validation_random"])
        return doubt

    def _make_again(self, name: str, made: dict[str, Any]) -> None:
        trainer, loop, progress = self._trainer, self._loops[name], self._fit_loop.epoch_progress.current
        counts, stage = (progress.processed, progress.completed), trainer.state.stage
        progress.processed = progress.completed = made["epoch"]
        loop._combined_loader = None
        if name == "val":
            trainer.validating = True
        Generators([]).write(made["random"])
        loop.setup_data()
        (progress.processed, progress.completed), trainer.state.stage = counts, stage

    def _begin(self, epoch: int) -> Iterator[Any]:
        for loader in self.tape.loaders:
            samplers = (
                getattr(loader, "sampler", None),
                getattr(getattr(loader, "batch_sampler", None), "sampler", None),
            )
            for sampler in {id(each): each for each in samplers}.values():
                if callable(getattr(sampler, "set_epoch", None)):
                    sampler.set_epoch(epoch)  # type: ignore[union-attr]
        fetcher: Iterator[Any] = iter(self._fetcher)
        return fetcher

    def _identity(self, loop: Any) -> Any:
        """A script's own CombinedLoader stays the same object, but the training loop's fetcher does not."""
        return loop._data_fetcher if loop is self._fit_loop else loop._combined_loader


def _loaders(loop: Any) -> list[Any]:
    return [] if loop._combined_loader is None else list(loop._combined_loader.flattened)
