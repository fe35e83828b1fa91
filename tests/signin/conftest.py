import pytest

from portal.throttling import counters
from tests.signin.campus import Campus, running_provider


@pytest.fixture(autouse=True)
def fresh_counts():
    counters.store.cache_clear()
    yield
    counters.store.cache_clear()


@pytest.fixture(scope="module")
def issuer():
    with running_provider() as address:
        yield address


@pytest.fixture
def campus(issuer, settings, db):
    return Campus(issuer, settings)
