import contextlib

import pytest

from gpuportal.practice import tools
from gpuportal.practice.clusters import PracticeClusters
from tests.practice.login import Login


@contextlib.contextmanager
def _starter():
    tools.install_clusters(print)
    with contextlib.ExitStack() as cleanup:

        def start(home):
            clusters = PracticeClusters(home / "practice")
            cleanup.callback(clusters.stop)
            return clusters, cleanup.enter_context(contextlib.closing(Login(clusters.start())))

        yield start


@pytest.fixture
def start():
    """Starts the clusters of a home and logs in. They stop after the test."""
    with _starter() as start:
        yield start


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def running(home):
    """Clusters for one file of tests, so that no other file's jobs hold their GPUs."""
    with _starter() as start:
        yield start(home)


@pytest.fixture
def clusters(running):
    return running[0]


@pytest.fixture
def login(running):
    return running[1]
