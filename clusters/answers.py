"""Carry a person's answers from a page to the login that waits for them.

They are encrypted to a key that exists only in the waiting worker's memory, for that one question. They travel as a
published Redis message, which Redis hands on and does not keep.
"""

import contextlib
import json
from collections.abc import Iterator, Sequence

from django.conf import settings
from django.views.decorators.debug import sensitive_variables
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox
from redis import Redis, RedisError
from redis.client import PubSub

SECONDS = 3


class Inbox:
    def __init__(self, subscription: PubSub) -> None:
        self._key = PrivateKey.generate()
        self._subscription = subscription
        self.reply_key = bytes(self._key.public_key).hex()
        subscription.subscribe(_channel(self.reply_key))
        subscription.get_message(timeout=SECONDS)  # the confirmation, before which a message would be lost

    @sensitive_variables()
    def wait(self, seconds: float) -> list[str] | None:
        message = self._subscription.get_message(ignore_subscribe_messages=True, timeout=seconds)
        with contextlib.suppress(CryptoError):
            return list(json.loads(SealedBox(self._key).decrypt(message["data"]))) if message else None
        return None


@contextlib.contextmanager
def inbox() -> Iterator[Inbox]:
    """Raises RedisError."""
    with _redis() as client, client.pubsub() as subscription:
        yield Inbox(subscription)


@sensitive_variables()
def send(reply_key: str, answers: Sequence[str]) -> bool:
    """Returns whether a login was waiting."""
    sealed = SealedBox(PublicKey(bytes.fromhex(reply_key))).encrypt(json.dumps(list(answers)).encode())
    with contextlib.suppress(RedisError), _redis() as client:
        return bool(client.publish(_channel(reply_key), sealed))
    return False


def _redis() -> Redis:
    return Redis.from_url(settings.REDIS_URL, socket_timeout=SECONDS, socket_connect_timeout=SECONDS)


def _channel(reply_key: str) -> str:
    return f"answers:{reply_key}"
