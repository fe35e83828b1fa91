from typing import Any

from django.core.management.base import BaseCommand

from workers.app import app
from workers.notifying import sending


class Command(BaseCommand):
    help = "Run a worker, which submits, watches and syncs jobs. `gpuportal start` runs one by itself."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        import workers.tasks  # noqa: F401  (adds the bootstep, which must be there before the worker is built)

        app.worker_main(
            ["--quiet", "worker", "--pool=threads", f"--concurrency={4 + sending.AT_ONCE}", "--loglevel=WARNING"]
            + [f"--without-{chatter}" for chatter in ("gossip", "mingle", "heartbeat")]
        )
