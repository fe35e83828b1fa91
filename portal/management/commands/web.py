import argparse
import os
import re
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connection

from portal.management import database
from portal.server import address, web


def _bind(text: str) -> str:
    if not ((found := re.fullmatch(r"([\w.-]+|\[[0-9a-f:]+\]):([0-9]{1,5})", text)) and 0 < int(found[2]) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not an address with a port, such as 127.0.0.1:8000.")
    return text


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0.")
    return int(text)


class Command(BaseCommand):
    help = "Run a deployment's web server, for a TLS proxy to pass requests to."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        loopback = f"{address.HOST}:{address.DEFAULT_PORT}"
        parser.add_argument("--bind", type=_bind, default=loopback, help="default: %(default)s")
        parser.add_argument("--processes", type=_count, default=1, help=f"of {web.THREADS} threads each; default: 1")

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.DEPLOYED and not re.fullmatch(r"(127(\.\d+){3}|localhost|\[::1\]):\d+", options["bind"]):
            raise CommandError(
                "Only a deployment listens beyond loopback. Set GPUPORTAL_DEPLOYED=1, behind a TLS proxy."
            )
        database.migrate()
        connection.close()
        argv = web.command(options["bind"], processes=options["processes"], grace_seconds=20)
        os.execve(argv[0], argv, {**os.environ, "GPUPORTAL_HOME": str(settings.HOME)})
