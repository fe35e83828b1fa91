"""The `gpuportal` command."""

import argparse
import os
import sys
from collections.abc import Sequence

EXPLAIN = "say how far a job got and what went wrong, from its log"
CLIENT_COMMANDS = {
    "login": "save a portal's address and your token for it",
    "logout": "forget a saved token",
    "submit": "submit a job or a sweep",
    "status": "list your jobs, or show a job or a sweep",
    "logs": "print or follow a job's log",
    "download": "fetch a job's model or another artifact, or a sweep's best model",
    "cancel": "end jobs or a sweep for good",
    "pause": "have jobs or a sweep save and leave the cluster",
    "resume": "go on with paused, held or failed jobs, or a sweep",
    "usage": "show GPU-hours and your limits, and to staff what is free now",
}
_SERVER_COMMANDS = {
    "start": "run the portal, its workers and the practice clusters",
    "link": "print a one-time sign-in link for a user",
    "token": "print a new API token for a user",
    "web": "run a deployment's web server",
    "worker": "run one more worker",
    "beat": "run a deployment's clock for periodic tasks",
    "backup": "save the portal's data, while it runs or not",
    "restore": "fill an empty portal from a backup",
    "manage": "run a Django management command",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"gpuportal {version('gpuportal')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="gpuportal", description="Train on HTCondor or Slurm, through a portal.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in {**CLIENT_COMMANDS, "explain": EXPLAIN, **_SERVER_COMMANDS}.items():
        commands.add_parser(name, help=summary)
    # Each command parses its own options.
    command = parser.parse_args(words[:1]).command
    if command in CLIENT_COMMANDS:
        from gpuportal.cli import client

        sys.exit(client.main(command, words[1:]))
    elif command == "explain":
        from gpuportal.cli import explain

        explain.main(words[1:])
    else:
        _run_in_django(words[1:] if command == "manage" else words)


def _run_in_django(words: list[str]) -> None:
    from django.core.management import execute_from_command_line

    # Not a default: the variable may be left over from another Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    execute_from_command_line(["gpuportal", *words])
