"""A job's states, and the moves between them."""

from django.db import models


class State(models.TextChoices):
    WAITING = "waiting"
    SUBMITTING = "submitting"
    QUEUED = "queued"
    RUNNING = "running"
    HELD = "held"
    PAUSED = "paused"
    SYNCING = "syncing"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINISHED = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})
ON_CLUSTER = frozenset({State.QUEUED, State.RUNNING, State.HELD})
RESUMABLE = frozenset({State.HELD, State.PAUSED, State.FAILED})

PAUSE, CANCEL = "pause", "cancel"  # the `action` of a job's `intervention`

# A job only finishes or pauses through syncing, so it then has its files here. Each submission begins at submitting.
MOVES: dict[str, frozenset[State]] = {
    State.WAITING: frozenset({State.SUBMITTING, State.SYNCING}),
    State.SUBMITTING: frozenset({State.WAITING, State.QUEUED, State.SYNCING}),
    **{state: ON_CLUSTER - {state} | {State.SYNCING, State.SUBMITTING} for state in ON_CLUSTER},
    State.PAUSED: frozenset({State.SUBMITTING, State.SYNCING}),
    State.SYNCING: FINISHED | RESUMABLE,
    State.FAILED: frozenset({State.SUBMITTING}),
    State.SUCCEEDED: frozenset(),
    State.CANCELLED: frozenset(),
}


class IllegalMove(Exception):
    """The message tells the user why not."""
