"""Write launch.sh, which activates the environment on the node and then becomes the runner."""

import shlex

from gpuportal.schedulers.values import Request

NAME = "launch.sh"
LOG = "launcher.log"
BROKEN, INTERRUPTED = 70, 75  # as the runner exits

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
exec {python} gpuportal-runner.pyz spec.json
"""


def script(request: Request, access: str) -> str:
    # HTCondor holds a job whose output is missing, and its reason would hide the setup's own failure.
    preparation = "mkdir -p outbox\n" if access == "chirp" else ""
    home = "~/" if request.python.startswith("~/") else ""
    python = home + shlex.quote(request.python.removeprefix(home))
    return _SCRIPT.format(preparation=preparation, setup=unix_lines(request.setup), python=python, broken=BROKEN)


def unix_lines(text: str) -> str:
    """A browser sends a text area's lines with CRLF, and a shell takes the CR for part of the last word."""
    return text.replace("\r\n", "\n").strip("\n")
