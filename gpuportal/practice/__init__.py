"""Private HTCondor, Slurm, sshd and Redis, for the first run and for the tests."""


class PracticeError(Exception):
    """Something could not be installed or started. The message names the cause and what to do."""
