from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobs import units
from portal.backups import command, saving

SOME_DAMAGED = 3


class Command(BaseCommand):
    help = "Save the database, logs, metrics, uploads and artifacts in one file, and print its path. Jobs may run."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path, help="a new file, or a folder to make one in")
        parser.add_argument("--without-key", action="store_true", help="leave out the home's secret key")

    def handle(self, *args: Any, **options: Any) -> None:
        with command.failing_cleanly("No backup was made"):
            saved = saving.save(options["path"], with_key=not options["without_key"])
        self.stdout.write(str(saved.path))
        key = "holds the secret key, so keep it private" if saved.has_key else "lacks the secret key, so keep that too"
        self.stderr.write(f"Saved {units.size(saved.path.stat().st_size)}. The backup {key}.", style_func=str)
        if saved.damaged:
            names = "\n".join(saved.damaged)
            raise CommandError(
                f"The backup has all but these, which the portal has lost or has damaged copies of:\n{names}",
                returncode=SOME_DAMAGED,
            )
