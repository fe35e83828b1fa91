"""Whether a checkpoint is for the runner to resume in a fit call."""

from __future__ import annotations

from ...checkpoints import KERAS
from ..record import Saved
from ..training import Training
from .call import FitCall


def for_call(training: Training, call: FitCall, saved: Saved | None) -> Saved | None:
    if saved and saved.mark.kind != KERAS:
        training.reporter.fail(
            f"Checkpoint {saved.name} was made by other training ({saved.mark.kind}) than the Keras fit that the "
            "script now calls in its place. Resume with the script that made it, or run this one as a new job."
        )
    if saved and _has_resumed_alone(training, call, saved):
        training.leave_to_script(f"its fit now begins after epoch {call.initial_epoch}")
        return None
    return saved


def leave_if_finished_alone(training: Training | None, call: FitCall) -> None:
    """For a call with no epochs left, which is not counted."""
    saved = training.next_call() if training else None
    if training and saved and saved.mark.epochs == call.epochs and _has_resumed_alone(training, call, saved):
        training.leave_to_script("its fit has no epochs left")


def _has_resumed_alone(training: Training, call: FitCall, saved: Saved) -> bool:
    return not saved.is_corrected(training.plan.code) and call.initial_epoch > saved.mark.initial_epoch
