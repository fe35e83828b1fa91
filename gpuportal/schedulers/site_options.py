"""What a user may ask of a site beyond counts. Each value is checked before it enters a submit file."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from gpuportal.schedulers import expressions


@dataclass(frozen=True)
class SiteOptions:
    """Each scheduler leaves out those of the other. On Slurm, `gpu_model` is a GRES type."""

    gpu_model: str = ""
    gpu_memory_mb: int | None = None
    gpu_capability: str = ""
    requirements: str = ""
    slurm_account: str = ""
    qos: str = ""
    constraint: str = ""
    reservation: str = ""
    exclude: str = ""
    exclusive: bool = False

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in dataclasses.asdict(self).items() if value}

    def check(self, scheduler: str) -> None:
        for name, value in self.given().items():
            check_option(name, value, scheduler)


NAMES = tuple(field.name for field in dataclasses.fields(SiteOptions))
OF_GPUS = ("gpu_model", "gpu_memory_mb", "gpu_capability")
TAKEN_BY = {
    "htcondor": (*OF_GPUS, "requirements"),
    "slurm": (*OF_GPUS, "slurm_account", "qos", "constraint", "reservation", "exclude", "exclusive"),
}

_NAME = r"\w[\w.@+-]{0,99}"
_AS_NAME = "Use letters, digits and . @ + - _ with no spaces."
_RANGE = r"\d+(?:-\d+)?"
_NODES = rf"\w(?:[\w.-]|\[{_RANGE}(?:,{_RANGE})*\])*"
_FEATURE = r"[\[(]*\w[\w.:=+-]*(?:[\])]|\*\d+)*"
_SHAPES = {
    "gpu_model": (r"(?=.*[^\W_])\w[\w .+-]{0,99}", "Use letters, digits, spaces and . + - _, as in “A100”."),
    "gpu_capability": (r"\d{1,2}(?:\.\d)?", "Write it as NVIDIA does, such as 8.0."),
    "slurm_account": (_NAME, _AS_NAME),
    "qos": (_NAME, _AS_NAME),
    "reservation": (rf"{_NAME}(?:,{_NAME})*", _AS_NAME),
    "exclude": (rf"{_NODES}(?:,{_NODES})*", "List nodes as Slurm does, such as “gpu1,gpu[3-5]”."),
    "constraint": (rf"{_FEATURE}(?:[&|,]{_FEATURE})*", "Join features with & or |, such as “a100|h100”."),
}


def check_option(name: str, value: object, scheduler: str = "") -> None:
    """Raises ValueError, worded for the user."""
    if name == "gpu_memory_mb":
        if type(value) is not int or value < 1:
            raise ValueError("It must be a whole number, at least 1.")
    elif name == "requirements":
        expressions.check(str(value))
    elif name != "exclusive":
        pattern, advice = (_NAME, _AS_NAME) if (name, scheduler) == ("gpu_model", "slurm") else _SHAPES[name]
        text = str(value)
        is_balanced = text.count("(") == text.count(")") and text.count("[") == text.count("]")
        if len(text) > expressions.LONGEST or not is_balanced or not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"“{text[:60]}” cannot be used. {advice}")
