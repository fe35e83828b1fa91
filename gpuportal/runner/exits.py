"""The runner's exit statuses."""

SUCCEEDED = 0
FAILED = 1
BROKEN = 70
INTERRUPTED = 75
OUT_OF_TIME = 76
CHECKPOINTED = 85  # also what a script exits with once it has saved its own checkpoint
