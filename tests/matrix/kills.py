"""When and how a script is killed. Moments are counts of optimizer steps, so a machine's load cannot move them."""

import random
from dataclasses import dataclass

from tests.matrix.cases import BATCHES

SIGKILL = "SIGKILL"
WARN_RUNNER = "SIGTERM to the runner"
WARN_ALL = "SIGTERM to all"

BY_EPOCHS = "epochs"
BY_MINUTES = "minutes"
NEVER = "never"  # only the warning can save anything

INTERVAL_SECONDS = 0.6


@dataclass(frozen=True)
class Kill:
    how: str
    interval: str
    hold: int  # it comes during this step, counted from the beginning of its own start
    linger: int = 0  # this step outlasts an interval in minutes

    def intervals(self, case):
        """The fields of spec.json."""
        return {
            "checkpoint_epochs": case.checkpoint_epochs if self.interval == BY_EPOCHS else None,
            "checkpoint_minutes": {BY_EPOCHS: None, BY_MINUTES: INTERVAL_SECONDS / 60, NEVER: 600}[self.interval],
        }

    def must_keep(self, case):
        """How many of its start's steps the next start may not repeat."""
        if self.how != SIGKILL and case.mid_epoch:
            return self.hold - case.epoch_steps // BATCHES
        return (self.linger or self.hold) - case.interval_steps


def choose(case, steps, seed):
    """One kill without a warning and one with, in either order, that leave a fifth of the training or more to do."""
    rng = random.Random(f"{seed} {case.name}")
    ways = [
        (SIGKILL, rng.choice([BY_EPOCHS, BY_MINUTES])),
        (rng.choice([WARN_RUNNER, WARN_ALL]), rng.choice([BY_EPOCHS, NEVER])),
    ]
    rng.shuffle(ways)
    kills = []
    for (how, interval), share in zip(ways, (0.45, 0.35), strict=True):
        hold = rng.randint(2 * case.interval_steps + 2, int(share * steps))
        kills.append(Kill(how, interval, hold, hold - case.interval_steps - 1 if interval == BY_MINUTES else 0))
    return kills
