from types import SimpleNamespace

import pytest

from gpuportal.practice import tools
from gpuportal.practice.clusters import PracticeClusters


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked full")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def practice(tmp_path_factory):
    """Real HTCondor, Slurm and sshd, with no portal."""
    tools.install_clusters(print)
    clusters = PracticeClusters(tmp_path_factory.mktemp("home") / "practice")
    access = clusters.start()
    yield SimpleNamespace(clusters=clusters, access=access)
    clusters.stop()
