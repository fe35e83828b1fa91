"""Write launch.sh, which activates the environment on the node and then becomes the runner."""

import shlex

from gpuportal.schedulers import places
from gpuportal.schedulers.values import Cause, Request

NAME = "launch.sh"
LOG = "launcher.log"
OUTBOX = "outbox"
CONTENTS = "contents"  # in the outbox, as the runner too writes it
FEED = "live.txt"
BROKEN, INTERRUPTED, OUT_OF_TIME, CHECKPOINTED = 70, 75, 76, 85  # as the runner exits
WITHDRAWN, NOT_LAUNCHED = 77, 78  # as this script and Slurm's batch script exit

_CAUSES = {INTERRUPTED: Cause.EVICTED, OUT_OF_TIME: Cause.TIME, WITHDRAWN: Cause.CANCELLED, NOT_LAUNCHED: Cause.FAULT}

_ON_HTCONDOR = """\
# HTCondor holds a job whose output is missing. These come with the inputs, unless the site preserves relative paths.
mkdir -p {outbox} && : >> {outbox}/{token} && : >> {feed}
(cd {outbox} && ls -d checkpoints/* starts/*/result.json > {contents} 2>/dev/null)

gpuportal_number() {{
    local line pattern="^$1 = \\"?([0-9]+)\\"?$"
    while read -r line; do
        [[ $line =~ $pattern ]] && echo "${{BASH_REMATCH[1]}}" && return
    done < "${{_CONDOR_JOB_AD:-/dev/null}}"
    echo 0
}}

# A job that has been withdrawn starts only to return what the spool holds.
[ "$(gpuportal_number GpuportalWithdrawn)" = 0 ] || exit {withdrawn}

# Exit 85 runs this script again. It resets the execute duration, but not the job duration.
unset GPUPORTAL_SECONDS GPUPORTAL_BEGAN
gpuportal_now=$(date +%s)
gpuportal_seconds=$(gpuportal_number GpuportalExecuteSeconds)
gpuportal_whole=$(gpuportal_number GpuportalJobSeconds)
if ((gpuportal_whole > 0)); then
    if [ ! -s .gpuportal-began ]; then
        # The submit machine's clock says when the inputs began to be sent. It is believed if it can be right.
        gpuportal_began=$(gpuportal_number ShadowBday)
        ((gpuportal_began <= gpuportal_now && gpuportal_now - gpuportal_began < gpuportal_whole)) ||
            gpuportal_began=$gpuportal_now
        echo "$gpuportal_began" > .gpuportal-began
    fi
    gpuportal_left=$(($(< .gpuportal-began) + gpuportal_whole - gpuportal_now))
    ((gpuportal_seconds > 0 && gpuportal_seconds < gpuportal_left)) ||
        gpuportal_seconds=$((gpuportal_left > 0 ? gpuportal_left : 1))
fi
((gpuportal_seconds > 0)) && export GPUPORTAL_SECONDS=$gpuportal_seconds GPUPORTAL_BEGAN=$gpuportal_now

"""

_SCRIPT = """\
#!/bin/bash
exec 2>&1
{preparation}export PATH
gpuportal_folder=$PWD

# A line of the setup that fails ends the job. Failures inside a file that it sources do not.
gpuportal_failed() {{
    [ ${{#BASH_SOURCE[@]}} -gt 2 ] && return
    echo "gpuportal: the environment's setup failed with exit status $1 at: $2"
    exit {broken}
}}
trap 'gpuportal_failed $? "$BASH_COMMAND"' ERR

{setup}

trap - ERR
cd "$gpuportal_folder" || exit {broken}
{run}{python} gpuportal-runner.pyz spec.json
"""

# HTCondor starts a container itself. Slurm does not.
_IN_CONTAINER = """\
if ! gpuportal_engine=$(command -v apptainer || command -v singularity); then
    echo "gpuportal: $HOSTNAME has neither apptainer nor singularity. If a module provides one, name it."
    exit {broken}
fi
cd -P . && exec "$gpuportal_engine" --quiet exec{options} --bind "${{PWD%/*}}" --pwd "$PWD" {image} """


def script(request: Request, access: str) -> str:
    on_htcondor = _ON_HTCONDOR.format(
        outbox=OUTBOX, token=request.token, contents=CONTENTS, feed=FEED, withdrawn=WITHDRAWN
    )
    preparation = on_htcondor if access == "chirp" else ""
    python = quoted_python(request.python)
    run = "exec "
    if request.container and access == "shared":
        options = " --nv" if request.gpus else ""
        options += "".join(f" --bind {places.for_shell(path)}" for path in request.binds if ":" not in path)
        run = _IN_CONTAINER.format(options=options, image=shlex.quote(request.container), broken=BROKEN)
    setup = unix_lines(request.setup)
    return _SCRIPT.format(preparation=preparation, setup=setup, run=run, python=python, broken=BROKEN)


def cause(exit_code: int | None) -> Cause:
    """Why a job that left the queue with this exit status has ended."""
    return _CAUSES.get(exit_code or 0, Cause.EXITED)


def quoted_python(python: str) -> str:
    """A leading `~/` is left for the shell to expand."""
    home = "~/" if python.startswith("~/") else ""
    return home + shlex.quote(python.removeprefix(home))


def unix_lines(text: str) -> str:
    """A browser sends a text area's lines with CRLF, and a shell takes the CR for part of the last word."""
    return text.replace("\r\n", "\n").strip("\n")
