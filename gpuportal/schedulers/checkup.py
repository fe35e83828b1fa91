"""Test whether an account that has logged in can run jobs. It changes nothing but to create the work folder."""

import enum
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from gpuportal.schedulers.base import preamble
from gpuportal.schedulers.exchange import Reply, printable
from gpuportal.schedulers.flags import check_folder
from gpuportal.schedulers.launcher import quoted_python, unix_lines
from gpuportal.schedulers.transport import Transport

LIMIT = 1 << 20
LITTLE_ROOM_KB = 2 << 20
OLDEST_PYTHON = (3, 7)


class Grade(enum.StrEnum):
    GOOD = "good"
    DOUBTFUL = "doubtful"
    BAD = "bad"


@dataclass(frozen=True)
class Result:
    test: str
    grade: Grade
    text: str


@dataclass(frozen=True)
class _Commands:
    title: str
    submit: str
    queue: str
    version: str
    oldest: tuple[int, int]


_SCHEDULERS = {
    # No HTCondor before the 23 series has been tried. The fields that squeue is asked for are those of Slurm 20.11.
    "htcondor": _Commands("HTCondor", "condor_submit", "condor_q -totals", "condor_version", (23, 0)),
    "slurm": _Commands("Slurm", "sbatch", "squeue -h --me -o %i", "sbatch --version", (20, 11)),
}


def of_scheduler(transport: Transport, scheduler: str, setup: str) -> Iterator[Result]:
    commands = _SCHEDULERS[scheduler]
    found, queue, version = transport.run_each(
        [f"command -v {commands.submit}", f"{commands.queue} >/dev/null", commands.version],
        before=preamble(setup),
        limit=LIMIT,
    )
    if found.code != 0:
        advice = "Ask the portal's staff for setup lines that add it, such as a module load."
        yield Result("Scheduler", Grade.BAD, f"{commands.submit} is not on the path of this login. {advice}")
        yield Result("Version", Grade.BAD, "Not known without the scheduler's commands.")
        return
    if queue.code == 0:
        yield Result("Scheduler", Grade.GOOD, f"{commands.title} answers.")
    else:
        yield Result("Scheduler", Grade.BAD, f"{commands.title} does not answer: {queue.complaint}")
    yield _version(commands, version)


def of_folder(transport: Transport, folder: str) -> Iterator[Result]:
    check_folder(folder)
    written, space = transport.run_each(
        [
            f"""
            mkdir -p -m 700 {folder} && cd -P -- {folder} && file=$(mktemp .gpuportal-check-XXXXXX) || exit
            head -c 65536 /dev/zero > "$file"; status=$?
            rm -f "$file"
            [ $status = 0 ] && pwd
            """,
            f"df -Pk {folder}",
        ],
        before="export LC_ALL=C",
        limit=LIMIT,
    )
    if written.code == 0:
        yield Result("Folder", Grade.GOOD, f"{printable(written.text)} is writable.")
    else:
        advice = "Choose another folder, or make room there."
        yield Result("Folder", Grade.BAD, f"Could not write in {folder}: {written.complaint}. {advice}")
    yield _space(space)


def of_python(transport: Transport, environment: str, setup: str, python: str) -> Result:
    """Only ever doubtful: compute nodes can have what the login node lacks."""
    program = "import sys; print('gpuportal-python %d.%d.%d' % sys.version_info[:3])"
    script = f"{unix_lines(setup)}\nexec {quoted_python(python)} -c {shlex.quote(program)}"
    reply = transport.run(f"/bin/bash -c {shlex.quote(script)} </dev/null 2>&1", limit=LIMIT)
    what = f"The environment {environment}" if environment else python
    if not (found := re.search(r"gpuportal-python ((\d{1,4})\.(\d{1,4})\.\d{1,4})", reply.text)):
        text = f"{what} gave no Python on the login node: {reply.complaint}. Jobs need one on the compute nodes."
        return Result("Python", Grade.DOUBTFUL, text)
    if (int(found[2]), int(found[3])) < OLDEST_PYTHON:
        return Result("Python", Grade.DOUBTFUL, f"{what} is Python {found[1]} here. Jobs need 3.7 or newer.")
    return Result("Python", Grade.GOOD, f"{what} is Python {found[1]}.")


def _version(commands: _Commands, reply: Reply) -> Result:
    found = re.search(r"(?i)(?:CondorVersion:|slurm\S*) ((\d{1,4})\.(\d{1,4})[.\d]{0,8})", reply.text)
    if not found:
        return Result("Version", Grade.DOUBTFUL, f"{commands.version} named no version: {reply.complaint}")
    if (int(found[2]), int(found[3])) < commands.oldest:
        oldest = ".".join(map(str, commands.oldest))
        text = f"{commands.title} {found[1]} is older than {oldest}, so jobs may not be followed or resumed."
        return Result("Version", Grade.DOUBTFUL, text)
    return Result("Version", Grade.GOOD, f"{commands.title} {found[1]}.")


def _space(reply: Reply) -> Result:
    if reply.code != 0 or not (found := re.search(r" (\d{1,20}) +(?:\d+%|-) +/", reply.text)):
        return Result("Free space", Grade.DOUBTFUL, f"Not known: {reply.complaint}")
    free = int(found[1])
    text = f"{free / 2**20:,.1f} GB free on its file system."
    if free < LITTLE_ROOM_KB:
        return Result("Free space", Grade.DOUBTFUL, f"Only {text} Checkpoints may not fit: make room.")
    return Result("Free space", Grade.GOOD, f"{text} Your quota may allow less.")
