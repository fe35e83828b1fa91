"""Limits on wrong passwords, links and tokens. None depends on whether a name exists."""

import contextlib
import hashlib
import math
import secrets
from collections.abc import Iterator

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from portal.throttling import addresses
from portal.throttling.counters import Counter

KNOWN_BROWSER_SECONDS = 365 * 86400


class TooMany(Exception):
    def __init__(self, what: str, seconds: int) -> None:
        minutes = math.ceil(seconds / 60)
        super().__init__(f"Too many wrong {what}. Try again in {minutes} minute{'s' * (minutes != 1)}.")
        self.seconds = seconds


def at_sign_in(request: HttpRequest, name: str) -> contextlib.AbstractContextManager[None]:
    """Around the check of a password, which raises if it is wrong.

    A browser that has signed in under this name has a count of its own, which no stranger can use up.
    """
    whose = _digest(name)
    cookie = settings.KNOWN_BROWSER_COOKIE_NAME
    if browser := request.get_signed_cookie(cookie, None, salt=whose, max_age=KNOWN_BROWSER_SECONDS):
        # Whoever once knew the password may have gathered many such cookies.
        together = _counter(f"browsers/{whose}", settings.SIGN_IN_TRIES_PER_NAME)
        return _guess(_counter(f"browser/{browser}", settings.SIGN_IN_TRIES), together)
    address = addresses.of(request)
    return _guess(
        _counter(f"name-at/{whose}/{address}", settings.SIGN_IN_TRIES),
        _counter(f"address/{address}", settings.SIGN_IN_TRIES_PER_ADDRESS),
        _counter(f"name/{whose}", settings.SIGN_IN_TRIES_PER_NAME),
    )


def in_session(user_id: int) -> contextlib.AbstractContextManager[None]:
    """The same for a user who is signed in, and is asked for the password again."""
    return _guess(_counter(f"user/{user_id}", settings.SIGN_IN_TRIES))


def note_wrong(request: HttpRequest, what: str) -> None:
    """For links and tokens. They are too long to guess, so a right one works whatever its address has sent."""
    if seconds := _counter(f"{what}/{addresses.of(request)}", settings.SIGN_IN_TRIES_PER_ADDRESS).take():
        raise TooMany(f"{what} from your address", seconds)


def remember_browser(response: HttpResponse, name: str) -> None:
    response.set_signed_cookie(
        settings.KNOWN_BROWSER_COOKIE_NAME,
        secrets.token_hex(16),
        salt=_digest(name),
        max_age=KNOWN_BROWSER_SECONDS,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


@contextlib.contextmanager
def _guess(*counters: Counter) -> Iterator[None]:
    """Counted before the check, or many guesses at once would all pass. One that is refused uses up no other count."""
    for index, counter in enumerate(counters):
        if seconds := counter.take():
            for earlier in counters[:index]:
                earlier.give_back()
            raise TooMany("passwords", seconds)
    yield
    for counter in counters:
        counter.give_back()


def _counter(key: str, most: int) -> Counter:
    return Counter(f"wrong/{key}", most, settings.SIGN_IN_WINDOW_SECONDS)


def _digest(name: str) -> str:
    """People type their password into the name's field by mistake."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()
