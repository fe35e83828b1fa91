from typing import Any

from django.core.management.base import BaseCommand

from workers.app import app


class Command(BaseCommand):
    help = "Run a worker, which submits, watches and syncs jobs. `gpuportal start` runs one by itself."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        import workers.tasks  # noqa: F401  (adds the bootstep, which must be there before the worker is built)

        app.worker_main(
            ["--quiet", "worker", "--pool=threads", "--concurrency=4", "--loglevel=WARNING"]
            + [f"--without-{chatter}" for chatter in ("gossip", "mingle", "heartbeat")]
        )
