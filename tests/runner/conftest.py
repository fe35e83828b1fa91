import pytest

from gpuportal.practice import tools
from tests.runner.harness import Job


@pytest.fixture
def make_job(tmp_path_factory):
    jobs = []

    def make(script, **options):
        jobs.append(Job(tmp_path_factory.mktemp("runner"), script, **options))
        return jobs[-1]

    yield make
    for job in jobs:
        job.close()


@pytest.fixture(scope="session")
def python37():
    return tools.install_conda("python37", ("python ==3.7.12",), print) / "bin" / "python"
