import pytest

from gpuportal.practice import tools
from tests.runner.chirp_proxy import ChirpProxy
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


@pytest.fixture
def chirp_job(make_job):
    proxies = []

    def make(script, **options):
        job = make_job(script, access="chirp", **options)
        proxies.append(ChirpProxy(job.folder))
        return job, proxies[-1]

    yield make
    for proxy in proxies:
        proxy.close()


@pytest.fixture(params=[pytest.param("shared", marks=pytest.mark.full), "chirp"])
def either_job(request, make_job, chirp_job):
    """Jobs whose starts work in the job folder, and then jobs whose starts each get a scratch folder."""

    def make(script, **options):
        if request.param == "shared":
            return make_job(script, **options)
        job, proxy = chirp_job(script, **options)
        job.node = lambda: proxy.announce(job.scratch())
        return job

    return make


@pytest.fixture(scope="session")
def python37():
    return tools.install_conda("python37", ("python ==3.7.12",), print) / "bin" / "python"
