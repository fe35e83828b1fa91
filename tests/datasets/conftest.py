import pytest

from tests.datasets.server import Server


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def disk(home):
    home.mkdir(exist_ok=True)
