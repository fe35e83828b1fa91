"""Give the weights that a job starts from to the first model that the script fits, evaluates or predicts with."""

from __future__ import annotations

import contextlib

from ...exchange import Exchange, Plan
from .. import origin_use
from ..report import Reporter, summary
from . import origin_weights, probe
from .call import Call


class Origin:
    def __init__(self, exchange: Exchange, plan: Plan, reporter: Reporter) -> None:
        self._plan = plan
        self._reporter = reporter
        self._marker = origin_use.marker(exchange)
        self._label = plan.origin["label"] if plan.origin else ""
        # After an exit 85 the script carries its own weights, by whatever means.
        self.is_pending = bool(plan.origin) and not plan.round

    def leave_to_script(self, method: str) -> None:
        if self.is_pending and self._settle():
            self._tell(
                f"The script calls {method} itself, so the runner gives the weights of {self._label} to no model. "
                "They are used only if that call loads them, from the folder in GPUPORTAL_START_FROM."
            )

    def give(self, call: Call) -> None:
        """In every start, so that the code before a resumed fit sees what it saw the first time."""
        is_first = self._settle()
        try:
            if not all(layer.built for layer in call.model._flatten_layers()):
                probe.build(call)
            source = origin_weights.load(call.model, self._plan)
        except Exception as error:
            reason = str(error) if isinstance(error, origin_weights.Misfit) else summary(error)
            text = f"The weights of {self._label} could not be given to the model {call.model.name}: {reason}."
            if is_first:
                self._reporter.fail(
                    f"{text} Build the same model as that job did, or load the weights in the script, from the "
                    "folder in GPUPORTAL_START_FROM."
                )
            # A later Python of a shell script may well build another model.
            self._tell(f"{text} It keeps its own.")
        else:
            self._tell(
                f"Before its first {call.method.__name__} call, the model {call.model.name} got the weights of "
                f"{self._label} ({source}). The optimizer's state and the epoch count are not carried over."
            )

    def _settle(self) -> bool:
        """Return whether this is the first Python to deal with the weights."""
        self.is_pending = False
        is_first = not self._marker.exists()
        with contextlib.suppress(OSError):
            self._marker.touch()
        return is_first

    def _tell(self, text: str) -> None:
        if not self._plan.resume:
            self._reporter.notice(text)
