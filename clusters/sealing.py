"""Encrypt private keys for the database, under a key that is derived from the portal's secret."""

import base64

from django.utils.crypto import salted_hmac
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from gpuportal.schedulers.errors import LoginRefused


def seal(private_key: str) -> str:
    return base64.b64encode(_box().encrypt(private_key.encode())).decode()


def unseal(sealed: str) -> str:
    try:
        return _box().decrypt(base64.b64decode(sealed)).decode()
    except (CryptoError, ValueError):
        raise LoginRefused(
            "The portal cannot decrypt this account's key, because its own secret key has changed. "
            "Make a new key on the account's page, or ask the portal's staff to restore the secret."
        ) from None


def _box() -> SecretBox:
    return SecretBox(salted_hmac("clusters.sealing", "private keys", algorithm="sha256").digest())
