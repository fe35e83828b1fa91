"""A job that a real slurmdbd's limits keep in the queue."""

import pytest

from gpuportal.practice import tools
from gpuportal.practice.clusters import PracticeClusters
from gpuportal.schedulers.local import LocalTransport
from gpuportal.schedulers.site_options import SiteOptions
from tests.schedulers.conftest import Site, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.full]

LIMITS = """
sacctmgr -i add qos small set MaxWall=01:00:00 MaxTRES=gres/gpu=1 &&
sacctmgr -i add account lab &&
sacctmgr -i add user "$(id -un)" account=lab set qos=normal,small MaxTRES=mem=4G &&
echo AccountingStorageEnforce=limits > "$WORK/../../tmp/slurm/extra.conf" && scontrol shutdown slurmctld
"""


def test_the_limit_that_a_job_exceeds_is_read(tmp_path):
    tools.install_clusters(print, accounting=True)
    clusters = PracticeClusters(tmp_path / "home/practice", accounting=True)
    access = clusters.start()
    try:
        site = Site("slurm", LocalTransport(clusters.inside([])), access)
        site.sh(f"WORK={access.work_root}{LIMITS}")
        # Only a new controller enforces limits, and the practice cluster starts one when the last has ended.
        wait_for(lambda: "limits" in site.transport.run("scontrol show config | grep StorageEnforce").text, 90)
        small = SiteOptions(slurm_account="lab", qos="small")
        staged = [site.stage(site=small, **size) for size in ({"minutes": 90}, {"gpus": 2}, {"memory_mb": 8192})]
        requests = {site.submit(request): request for request in staged}

        def are_told():
            with site.scheduler.survey(requests) as survey:
                print(survey.waits)
                limits = [survey.waits[request.token].limits for request in staged]
            return all(limits) and limits

        assert wait_for(are_told) == [{"minutes": 60}, {"gpus": 1}, {"memory_mb": 4096}]
    finally:
        clusters.stop()
