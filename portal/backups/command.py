"""What the two commands share."""

import contextlib
import signal
import sqlite3
from collections.abc import Iterator

from django.core.management.base import CommandError
from django.db import Error


@contextlib.contextmanager
def failing_cleanly(what: str) -> Iterator[None]:
    """`what` begins the message. SIGTERM is taken as Ctrl-C, so that it too is cleared up after."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise CommandError(f"{what}: it was interrupted.", returncode=130) from None
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise CommandError(f"{what}: {error.strerror or error}{where}.") from None
    except (Error, sqlite3.Error) as error:
        raise CommandError(f"{what}, because of the database: {error}") from None
    finally:
        signal.signal(signal.SIGTERM, before)
