"""What one start's journal tells of its training: how much of it there was, how fast, and what was saved."""

from __future__ import annotations

from typing import Any

from .. import checkpoints


class Pace:
    """The seconds for each unit of a count, from its first rise on: what comes before that is warming up."""

    def __init__(self) -> None:
        self.count = 0
        self.began: float | None = None
        self.seconds: float | None = None
        self._first = 0

    def add(self, units: int, moment: float) -> None:
        if units <= 0:
            return
        self.count += units
        if self.began is None:
            self.began, self._first = moment, self.count
        else:
            self.seconds = (moment - self.began) / (self.count - self._first)


class Tally:
    def __init__(self, began: float) -> None:
        self.steps, self.epochs = Pace(), Pace()
        self.startup_seconds: float | None = None
        self.protection: dict[str, Any] | None = None
        self.unprotected_since: float | None = None
        self.checkpoint: dict[str, Any] | None = None  # the newest
        self.resumed: dict[str, Any] | None = None
        self.rounds = 0
        self._began = began
        self._place: tuple[int, int] | None = None  # the epoch under way, and its batches that are done
        self._position: int | None = None
        self._epoch_ends: dict[int, float] = {}  # by position
        self._first_epoch_seconds: float | None = None
        self._all_epochs: int | None = None
        self._epoch_steps: int | None = None

    @property
    def work(self) -> Pace:
        """Batches where the script's trainer counts them, and else the passes of its loop."""
        return self.steps if self.steps.count else self.epochs

    def read(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind == "progress":
            self._progress(event)
        elif kind == "epoch":
            self._epoch(event)
        elif kind == "protection":
            self.protection = event
            self.unprotected_since = (self.unprotected_since or event["time"]) if event["level"] == "none" else None
        elif kind == "resumed":
            self.resumed, self._position = event, event["position"]
        elif kind == "checkpoint":
            self.rounds += event["kind"] == checkpoints.FILES
            if not self.checkpoint or checkpoints.rank(event["name"]) >= checkpoints.rank(self.checkpoint["name"]):
                self.checkpoint = event

    def save_seconds(self, warned: float | None) -> float | None:
        """From the warning, or from the end of its epoch, until the newest checkpoint was in the job folder."""
        saved = self.checkpoint
        if saved is None:
            return None
        ends_epoch = not saved["step"] and saved["kind"] != checkpoints.FILES
        causes = (warned, self._epoch_ends.get(saved["position"]) if ends_epoch else None)
        earlier = [moment for moment in causes if moment is not None and moment <= saved["time"]]
        return saved["time"] - max(earlier) if earlier else None

    def facts(self) -> dict[str, Any]:
        return {
            "startup_seconds": self.startup_seconds,
            "steps": self.steps.count,
            "step_seconds": self.steps.seconds,
            "epochs": self.epochs.count,
            "epoch_seconds": self._epoch_seconds(),
            "all_epochs": self._all_epochs,
            "rounds": self.rounds,
            "protection": self.protection,
            "resumed": self.resumed,
        }

    def _epoch_seconds(self) -> float | None:
        if self.epochs.seconds is not None:
            return self.epochs.seconds
        if self.steps.seconds is not None and self._epoch_steps:
            return self.steps.seconds * self._epoch_steps
        return self._first_epoch_seconds

    def _progress(self, event: dict[str, Any]) -> None:
        if self.startup_seconds is None:
            self.startup_seconds = max(0, event["time"] - self._began)
        self._all_epochs, self._epoch_steps = event["epochs"], event["steps"]
        epoch, step = event["epoch"], event["step"]
        if step is None:
            return
        if self._place is None:  # a resumed epoch begins with the batches of the start before
            step = max(step, self.resumed["step"] if self.resumed else 0)
        elif self._place[0] == epoch:
            self.steps.add(step - self._place[1], event["time"])
            step = max(step, self._place[1])
        self._place = (epoch, step)

    def _epoch(self, event: dict[str, Any]) -> None:
        position = event["position"]
        # Passes that are very many are not all reported.
        self.epochs.add(1 if self._position is None else max(1, position - self._position), event["time"])
        self._position, self._epoch_ends[position] = position, event["time"]
        if self._first_epoch_seconds is None:
            self._first_epoch_seconds = event["seconds"]
        if self._place and self._epoch_steps:
            self.steps.add(self._epoch_steps - self._place[1], event["time"])
        self._place = None if self._place is None else (0, 0)
