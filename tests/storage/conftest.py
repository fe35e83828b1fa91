import contextlib
import math
import socket

import pytest

from jobs import bucket, storage
from tests import buckets
from tests.workers.conftest import run  # noqa: F401


@pytest.fixture(scope="session")
def server():
    """Also a port of these tests' own, on which nothing listens."""
    with buckets.running() as given, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        given |= {"BUCKET": "artifacts", "PREFIX": "campus/portal/"}
        resource = storage._connect(tuple(given.items()))._backend.bucket
        resource.create()
        yield given, resource, f"http://127.0.0.1:{deaf.getsockname()[1]}"


class Store:
    def __init__(self, server, settings):
        self.given, self._resource, self._dead_url = server
        self._settings = settings
        self._resource.objects.all().delete()

    def use(self, **changes):
        self._settings.S3 = self.given | changes

    def names(self):
        return sorted(each.key.removeprefix(self.given["PREFIX"]) for each in self._resource.objects.all())

    def object(self, name):
        return self._resource.Object(self.given["PREFIX"] + name)

    @contextlib.contextmanager
    def away(self):
        self.use(URL=self._dead_url)
        yield
        self.use()


@pytest.fixture
def store(server, settings, home, monkeypatch):
    """An empty bucket, which the portal uses."""
    monkeypatch.setattr(bucket, "ATTEMPTS", 1)
    monkeypatch.setattr(storage, "_last_failure", -math.inf)
    store = Store(server, settings)
    store.use()
    return store


@pytest.fixture
def committing(django_capture_on_commit_callbacks):
    return lambda: django_capture_on_commit_callbacks(execute=True)
