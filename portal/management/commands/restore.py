from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from portal.backups import archive, command, restoring


class Command(BaseCommand):
    help = "Fill an empty portal, which is not running, from a backup. The portal that made it must have stopped."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path, help="a file that `gpuportal backup` made")
        parser.add_argument("--check", action="store_true", help="verify the backup, and change nothing")
        parser.add_argument("--other-key", action="store_true", help="go on without the backup's secret key")

    def handle(self, *args: Any, **options: Any) -> str:
        path = options["path"]
        with command.failing_cleanly("Nothing was restored"):
            if options["check"]:
                return f"The backup of {archive.check(path)[0].created} is whole."
            header, ending = restoring.restore(path, options["other_key"])
        if ending.lacking:
            self.stderr.write(f"It lacked {len(ending.lacking):,} files, which its {archive.ENDING} lists.")
        return f"Restored the backup of {header.created} into {settings.HOME}. Jobs catch up once the portal runs."
