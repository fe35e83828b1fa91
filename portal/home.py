"""The folder that holds all of a portal's data."""

import io
import os
import secrets
from pathlib import Path

from jobs import disk

HOST = "127.0.0.1"
DEFAULT_PORT = 8000
KEY_FILE = "secret-key"
LOCK_FILE = "start.lock"  # held by `gpuportal start`, and by a restore


def prepare() -> Path:
    home = Path(os.environ.get("GPUPORTAL_HOME") or "~/.local/share/gpuportal").expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "tmp").mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise SystemExit(
            f"Cannot keep data in {home}: {error.strerror}. Set GPUPORTAL_HOME to another folder."
        ) from None
    return home


def local_url(home: Path) -> str:
    noted = home / "port"
    return f"http://{HOST}:{noted.read_text().strip() if noted.exists() else DEFAULT_PORT}"


def secret_key(home: Path) -> str:
    path = home / KEY_FILE
    disk.write_once(path, io.BytesIO(secrets.token_urlsafe(48).encode()))
    return path.read_text().strip()
