"""The secret key, without which a backup's SSH keys, secrets and webhooks cannot be decrypted."""

from pathlib import Path

from django.conf import settings
from django.utils.crypto import salted_hmac

from portal import home
from portal.settings import variables


def file() -> Path:
    return Path(settings.HOME, home.KEY_FILE)


def is_in_home() -> bool:
    """Otherwise the administrator supplies it, and keeps it."""
    return file().exists() and file().read_text().strip() == settings.SECRET_KEY and not variables.text("SECRET_KEY")


def digest() -> str:
    """Tells whether two keys are the same."""
    return salted_hmac("portal.backups", "the key in use", algorithm="sha256").hexdigest()
