"""The schedulers, by the name that a cluster's row stores."""

from gpuportal.schedulers.base import Scheduler
from gpuportal.schedulers.htcondor.scheduler import HTCondor
from gpuportal.schedulers.slurm.scheduler import Slurm

SCHEDULERS: dict[str, type[Scheduler]] = {"htcondor": HTCondor, "slurm": Slurm}
