"""The runner's exit statuses, and those of a script that mean something to it."""

SUCCEEDED = 0
FAILED = 1
BROKEN = 70
INTERRUPTED = 75
OUT_OF_TIME = 76
CHECKPOINTED = 85  # also what a script exits with once it has saved its own checkpoint

KILLED = 137
TERMINATED = 143
