import os
from types import SimpleNamespace

import pytest

from gpuportal.practice import tools
from gpuportal.practice.clusters import Access, PracticeClusters
from tests import programs
from tests.people import Person
from tests.stack.harness import Portal

# scripts/test runs lanes side by side, since most slow tests wait. Each lane shares its clusters or its portal.
# The longest are begun first. A folder that is not named here is in "rest".
LANES = ("rest", "stack", "runner", "apart", "schedulers", "matrix", "loops", "practice", "trainers", "state")
APART = ("test_soak.py", "test_postgresql.py", "test_running.py", "test_wheel.py")  # these share nothing


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked full")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: LANES.index(_lane(item)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_lane(item)))
    if os.environ.get("GPUPORTAL_TEST_DATABASE_URL"):  # a second pass, which has nothing to tell the other tests
        items[:] = [item for item in items if _uses_database(item)]
        if os.environ.get("GPUPORTAL_TEST_ONE_CASE"):
            items[:] = {(item.path, item.originalname): item for item in items}.values()
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def _lane(item):
    folder = item.path.parent.name
    return "apart" if item.path.name in APART else folder if folder in LANES else "rest"


def _uses_database(item):
    return {"db", "transactional_db"} & {*item.fixturenames} or item.get_closest_marker("django_db")


@pytest.fixture(scope="session")
def practice(tmp_path_factory):
    """Real HTCondor, Slurm and sshd, with no portal."""
    tools.install_clusters(print)
    clusters = PracticeClusters(tmp_path_factory.mktemp("home") / "practice")
    access = clusters.start()
    yield SimpleNamespace(clusters=clusters, access=access)
    clusters.stop()


@pytest.fixture(scope="session")
def old_tensorflow():
    """The path of a Python 3.7 that has TensorFlow 2.6."""
    return programs.old_tensorflow()


@pytest.fixture
def home(settings, tmp_path):
    settings.HOME = tmp_path / "home"
    settings.MEDIA_ROOT = settings.HOME / "artifacts"
    return settings.HOME


@pytest.fixture
def registered(db, home, tmp_path):
    """The practice clusters' rows, with no daemons behind them. Job folders are on this disk."""
    from portal.server import practice

    practice.register(Access("127.0.0.1", 1, "nobody", tmp_path / "key", "", str(tmp_path / "jobs"), "python3", True))


@pytest.fixture
def alice(registered):
    return Person("alice")


@pytest.fixture
def bob(registered):
    return Person("bob")


@pytest.fixture
def staff(registered):
    return Person("staff", is_staff=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failed test of a running portal shows that portal's logs, and leaves no job to hold the next one's GPUs."""
    report = yield
    for value in getattr(item, "funcargs", {}).values() if report.failed else ():
        if isinstance(value, Portal):
            report.sections.append(("portal", value.logs()))
            value.cancel_all()
    return report
