import signal
import sys
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from workers import periodic


class Command(BaseCommand):
    help = "Run the clock that sends the periodic tasks. While there is none, the oldest worker stands in."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--pulse", type=Path, help="a file to touch for as long as Redis answers")

    def handle(self, *args: Any, **options: Any) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        periodic.run_beat(options["pulse"])
