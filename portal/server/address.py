"""Where this home's portal listens."""

import os
import socket

from django.conf import settings
from django.core.management.base import CommandError

HOST = "127.0.0.1"
DEFAULT_PORT = 8000


def claim(port: int) -> str:
    """Check that the port is free, and note it for commands that print links."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise CommandError(
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None
    (settings.HOME / "port").write_text(str(port))
    return recall()


def recall() -> str:
    noted = settings.HOME / "port"
    return f"http://{HOST}:{noted.read_text() if noted.exists() else DEFAULT_PORT}"
