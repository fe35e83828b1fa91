"""A real PostgreSQL server, on a Unix socket."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from gpuportal.practice.processes import wait_until
from tests.programs import postgresql


@contextlib.contextmanager
def running():
    """Yields the URL of its database `postgres`."""
    programs = postgresql()
    # PostgreSQL refuses root. In a user namespace, root's files are those of an ordinary user.
    prefix = [programs / "bwrap", "--unshare-user", "--uid", "65534", "--dev-bind", "/", "/", "--die-with-parent"]
    prefix = prefix if os.getuid() == 0 else []
    folder = Path(tempfile.mkdtemp(prefix="pg-", dir="/tmp"))  # short enough for a socket
    subprocess.run(
        [*prefix, programs / "initdb", "-U", "portal", "-E", "UTF8", "--no-locale", "-N", folder], check=True
    )
    server = subprocess.Popen([*prefix, programs / "postgres", "-D", folder, "-k", folder, "-h", "", "-F"])
    try:
        ready = [programs / "pg_isready", "-q", "-h", folder, "-U", "portal"]
        wait_until(lambda: subprocess.call(ready) == 0, 60, "PostgreSQL")
        yield f"postgres://portal@{quote(str(folder), safe='')}/postgres"
    finally:
        subprocess.call([*prefix, programs / "pg_ctl", "stop", "-D", folder, "-m", "immediate"])
        server.kill()
        server.wait()
        shutil.rmtree(folder)
