"""Where this home's portal listens."""

import os
import socket

from django.conf import settings
from django.core.management.base import CommandError

from portal import home

HOST, DEFAULT_PORT = home.HOST, home.DEFAULT_PORT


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
    return home.local_url(settings.HOME)
