"""What a call needs from its framework."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

import torch

if TYPE_CHECKING:
    from pathlib import Path
    from typing import Protocol

    from ..record import Mark
    from .places import Moves
    from .replay import Replay
    from .tape import Tape
else:
    Protocol = object  # Python 3.7 has none


class Misfit(Exception):
    """The checkpoint's weights do not fit the model."""


class Parts(Protocol):
    kind: str

    @property
    def tape(self) -> Tape: ...

    @property
    def model(self) -> Any: ...

    @property
    def optimizers(self) -> list[Any]: ...

    def steppers(self) -> list[Any]:
        """The optimizers and schedulers, with their wrappers."""

    def weights_digest(self) -> str: ...

    def folders(self) -> dict[str, str]:
        """Where the trainer writes, under names that are the same in every start."""

    def needed_files(self) -> list[str]:
        """Those that the script may load after training."""

    def script_objects(self) -> dict[str, Any]:
        """The objects whose plain attributes are state too."""

    def unreplayed(self) -> list[Any]:
        """The loaders that are in use, and not on the tape."""

    def holds(self) -> list[str]: ...

    def save(self, checkpoint: Path, mark: Mark, leads: bool) -> dict[str, Any]:
        """Write what all ranks share, if this one leads. Return what is this rank's own."""

    def load(self, checkpoint: Path, own: dict[str, Any], moves: Moves, tell: Callable[[str], None] | None) -> bool:
        """`tell` is given for a corrected script. Return whether the optimizers must equal the saved ones."""

    def load_data(self, own: dict[str, Any], mark: Mark, replay: Callable[..., Replay], recall: Any) -> str:
        """Bring the loaders to the saved batch. `recall` restores attributes. Return why it is inexact, if so."""

    def has_more(self, own: dict[str, Any]) -> bool:
        """Whether a corrected script trains for longer than the one that saved."""


def read(path: Path) -> Any:
    """The runner wrote it for this same job, and has checked its checksum."""
    return torch.load(path, map_location="cpu", weights_only=False)


def unused(name: str, taken: dict[str, Any]) -> str:
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def loader_parts(loaders: list[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for loader in loaders:
        for name in ("dataset", "sampler", "batch_sampler", "collate_fn"):
            found[unused(name, found)] = getattr(loader, name, None)
    return found
