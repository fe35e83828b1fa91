import argparse
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from gpuportal.practice import PracticeError
from portal.server import address, stack


def _port(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port. Give a number from 1 to 65535.")
    return int(text)


class Command(BaseCommand):
    help = "Run the portal, a worker, Redis and the practice clusters on loopback, until Ctrl-C."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=_port, default=address.DEFAULT_PORT, help="default: %(default)s")
        parser.add_argument("--no-practice", action="store_true", help="leave out the practice clusters")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            stack.run(options["port"], with_practice=not options["no_practice"])
        except PracticeError as error:
            raise CommandError(str(error)) from None
