"""The folder that holds all of a portal's data."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path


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


def secret_key(home: Path) -> str:
    path = home / "secret-key"
    if not path.exists():
        # A link appears whole or not at all, so two first commands at once agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=home / "tmp") as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(draft.name)
    return path.read_text().strip()
