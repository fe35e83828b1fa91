"""The reader's interface, and its state between calls."""

import base64
import copy
import dataclasses
import json
import zlib
from typing import Any, TypeVar

from gpuportal.doctor.progress.results import News, Progress
from gpuportal.doctor.progress.skimming import Skimmer
from gpuportal.doctor.progress.tracker import Tracker

FORMAT = 1
_Part = TypeVar("_Part")


class ProgressReader:
    """Gives the same results however the output is split into calls of `feed`."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self._skimmer, self._tracker = Skimmer(), Tracker()
        if not state:
            return
        if state.get("format") != FORMAT:
            raise ValueError(
                f"This progress state has format {state.get('format')!r}, not {FORMAT}. Read the log again without it."
            )
        self._skimmer = Skimmer(held=zlib.decompress(base64.b64decode(state["held"])), **state["skimmer"])
        self._tracker = _restore(Tracker(), json.loads(state["tracker"]))

    def state(self) -> dict[str, Any]:
        skimmer = dataclasses.asdict(self._skimmer)
        return {
            "format": FORMAT,
            "held": base64.b64encode(zlib.compress(skimmer.pop("held"), 1)).decode(),
            "skimmer": skimmer,
            # As text, NaN, the order of keys and the types of numbers survive any database.
            "tracker": json.dumps(self._tracker, default=vars, separators=(",", ":")),
        }

    def feed(self, data: bytes) -> News:
        self._skimmer.feed(data, self._tracker)
        return self._tracker.take_news()

    def finish(self) -> News:
        """The output has ended, so its last line is whole."""
        self._skimmer.flush(self._tracker)
        self._tracker.finish()
        return self._tracker.take_news()

    def new_start(self) -> None:
        """The script runs again. News from the end of its previous output comes with the next call."""
        self._skimmer.flush(self._tracker)
        self._skimmer.renew()
        self._tracker.new_start()

    @property
    def progress(self) -> Progress:
        tracker = self._tracker
        if self._skimmer.held:
            tracker = _restore(Tracker(), json.loads(json.dumps(tracker, default=vars)))
            copy.copy(self._skimmer).flush(tracker)
        return tracker.progress()


def _restore(part: _Part, values: dict[str, Any]) -> _Part:
    for name, value in values.items():
        present = getattr(part, name)
        setattr(part, name, _restore(present, value) if dataclasses.is_dataclass(present) else value)
    return part
