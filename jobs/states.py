"""A job's states, and the moves between them."""

from django.db import models


class State(models.TextChoices):
    SUBMITTING = "submitting"
    QUEUED = "queued"
    RUNNING = "running"
    HELD = "held"
    SYNCING = "syncing"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINISHED = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})
ON_CLUSTER = frozenset({State.QUEUED, State.RUNNING, State.HELD})

# A job that reached the scheduler can only finish through syncing, so a finished job has all its files here.
MOVES: dict[str, frozenset[State]] = {
    State.SUBMITTING: frozenset({State.QUEUED, State.FAILED, State.CANCELLED}),
    **{state: ON_CLUSTER - {state} | {State.SYNCING} for state in ON_CLUSTER},
    State.SYNCING: FINISHED,
    **dict.fromkeys(FINISHED, frozenset()),
}


class IllegalMove(Exception):
    """The message tells the user why not."""
