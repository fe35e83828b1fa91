"""A running job as the rules see it."""

from collections.abc import Collection
from dataclasses import dataclass

from gpuportal.doctor.running.vitals import Vitals


@dataclass(frozen=True)
class Case:
    """`gpus`, `cpus` and `memory_mb` are what was requested for each node. `standing` are the causes already found."""

    vitals: Vitals
    gpus: int
    cpus: int
    memory_mb: int
    place: str = ""
    is_trained: bool = False  # its last epoch, or its training call, is over
    has_ended: bool = False
    has_oom_warning: bool = False
    standing: Collection[str] = ()

    def leeway(self, *causes: str) -> float:
        """By what factor a limit gives way, so that a value near it does not make a finding come and go."""
        return 1.2 if {*causes} & {*self.standing} else 1
