"""Read a user's own submit file, as its scheduler would. Nothing in it is run, and no value is guessed."""

import re

from gpuportal.schedulers.importing import htcondor, slurm
from gpuportal.schedulers.importing.reading import Reading

_DIRECTIVE = re.compile(r"\s*#(?:SBATCH|SLURM)(?:\s|-|$)", re.IGNORECASE)
_QUEUE = re.compile(r"\s*queue(?:\s*$|\s+[\w$])", re.IGNORECASE)
_COMMAND = re.compile(
    r"\s*(?:universe|executable|request_?(?:cpus|gpus|memory|disk)|transfer_input_files|require_gpus|gpus_minimum_\w+"
    r"|allowed_\w+_duration|want_?(?:gpulab|flocking|glidein|ospool|campus_pools)|(?:\+|my\.)\w+)\s*=",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(r"\s*[\w.+]+\s*=")


def read(name: str, text: str) -> Reading | None:
    """None if it is no submit file. The name counts only where the text does not tell."""
    lines = re.split(r"\r\n?|\n", text.lstrip("\ufeff"))
    reading = Reading(lines)

    def has(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.match, reading.plain))

    if has(_QUEUE) and has(_COMMAND):
        return htcondor.read(reading)
    if has(_DIRECTIVE):
        return slurm.read(reading, name)
    is_program = lines[0].startswith("#!") or name.lower().endswith(".py")
    is_named_so = name.lower().endswith((".sub", ".submit"))
    if not is_program and (has(_COMMAND) or (has(_ASSIGNMENT) and (has(_QUEUE) or is_named_so))):
        return htcondor.read(reading)
    if lines[0].startswith("#!") and name.lower().endswith((".sbatch", ".slurm")):
        return slurm.read(reading, name)
    return None
