"""What a script changes in the framework's own objects, and in its model's layout, while it trains."""

from __future__ import annotations

from typing import Any

from .correction import shape_of

LIMITS = ("max_epochs", "min_epochs", "max_steps", "min_steps")


class Settings:
    """Public numbers and switches, as in `trainer.limit_val_batches = 0`. Of a loop, only its limits."""

    def __init__(self, owners: dict[str, Any], loops: dict[str, Any]) -> None:
        self._owners = {**owners, **loops}
        self._loops = set(loops)
        self._began = self._read()

    def changed(self) -> dict[tuple[str, str], Any]:
        return dict(self._read().items() - self._began.items())

    def load(self, changed: dict[tuple[str, str], Any]) -> None:
        for (owner, name), value in changed.items():
            vars(self._owners[owner])[name] = value

    def _read(self) -> dict[tuple[str, str], Any]:
        return {
            (label, name): value
            for label, owner in self._owners.items()
            for name, value in getattr(owner, "__dict__", {}).items()
            if type(value) in (int, float, bool, type(None))
            and (name in LIMITS if label in self._loops else not name.startswith("_"))
        }


class Layout:
    """A resume builds the model as it was when the call began, and weights of another layout would fail the job."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._began = self._read()

    def check(self) -> None:
        began, now = self._began, self._read()
        for name in (*now, *began):
            if name not in began or name not in now or began[name] not in (None, now[name]):
                raise ValueError(f"training has added, removed or resized the parameter {name}")

    def _read(self) -> dict[str, list[int] | None]:
        return {name: shape_of(each) for name, each in self._model.named_parameters(remove_duplicate=False)}
