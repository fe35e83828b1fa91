"""The web server's command line."""

import sys

from django.conf import settings

THREADS = 16  # each keeps a database connection
KEEP_ALIVE_SECONDS = 75  # longer than the proxy's, which would otherwise send a request down a closing connection


def command(bind: str, *, processes: int, grace_seconds: int) -> list[str]:
    no_modules = settings.HOME / "logs"
    no_modules.mkdir(exist_ok=True)
    return [
        *(sys.executable, "-P", "-m", "gunicorn", "portal.wsgi", f"--bind={bind}", "--no-control-socket"),
        *("--preload", "--worker-class=gthread", f"--workers={processes}", f"--threads={THREADS}"),
        *(f"--keep-alive={KEEP_ALIVE_SECONDS}", f"--graceful-timeout={grace_seconds}", "--log-level=warning"),
        # An empty configuration and a folder with no modules, in place of what the user's working folder holds.
        *(f"--chdir={no_modules}", "--config=python:portal.server"),
    ]
