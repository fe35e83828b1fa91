from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from portal.management import database
from workers.app import app
from workers.notifying import sending


class Command(BaseCommand):
    help = "Run a worker, which submits, watches and syncs jobs. `gpuportal start` runs one by itself."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--pulse", type=Path, help="a file to touch for as long as the database and Redis answer")

    def handle(self, *args: Any, **options: Any) -> None:
        from workers import tasks  # adds the bootstep, which must be there before the worker is built

        database.migrate()
        tasks.manager.pulse = options["pulse"]
        app.worker_main(
            ["--quiet", "worker", "--pool=threads", f"--concurrency={4 + sending.AT_ONCE}", "--loglevel=WARNING"]
            + [f"--without-{chatter}" for chatter in ("gossip", "mingle", "heartbeat")]
        )
