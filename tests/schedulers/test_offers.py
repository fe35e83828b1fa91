"""Site options and the presets' submit files, as the real schedulers take them."""

import re
from pathlib import Path

import pytest

from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.site_options import SiteOptions
from gpuportal.schedulers.values import Phase

pytestmark = pytest.mark.slow

GOLDEN = Path(__file__).parents[1] / "clusters/golden"
on_htcondor = pytest.mark.parametrize("site", ["htcondor-ssh"], indirect=True)
on_slurm = pytest.mark.parametrize("site", ["slurm-ssh"], indirect=True)


def parse(site, golden, command):
    request = site.stage()
    text = re.sub("0{32}", request.token, golden.read_text())
    return site.sh(f"cd {request.folder} && cat > golden <<'END'\n{text}\nEND\n{command}")


@on_htcondor
def test_htcondor_parses_each_presets_file(site):
    ads = {path.stem: parse(site, path, "condor_submit -dry-run - golden").lower() for path in GOLDEN.glob("*.sub")}
    for line in (
        "wantgpulab=true",
        'gpujoblength="short"',
        "want_ospool=true",
        "wantglidein=true",
        "capability >= 8.0",
    ):
        assert line in ads["chtc"]
    assert 'jobdurationcategory="long"' in ads["ospool"]
    assert 'osgvo_os_string == "rhel 9"' in ads["ospool"]
    assert "globalmemorymb >= 10000" in ads["htcondor"]


@on_slurm
def test_slurm_parses_each_presets_file(site):
    said = [parse(site, path, "sbatch --test-only golden 2>&1") for path in GOLDEN.glob("*.sbatch")]
    assert ["to start at" in text for text in said] == [True] * 3


@on_htcondor
def test_htcondor_lists_its_models_and_gives_the_one_asked_for(site):
    assert site.scheduler.offers().gpu_models == ("Pretend 2080 Ti", "Pretend A100", "Pretend H100", "Pretend L40")
    flags = {"+WantGPULab": True, "+is_resumable": True, "want_campus_pools": True, "want_ospool": True}
    wishes = {
        "Pretend L40": SiteOptions(gpu_model="l40", requirements='regexp("^camp.s$", PoolName) && !isUndefined(Cpus)'),
        "Pretend H100": SiteOptions(gpu_memory_mb=50000, gpu_capability="8.5"),
    }
    handles = {model: site.submit(site.stage(flags=flags, site=wish)) for model, wish in wishes.items()}
    unmatched = site.submit(site.stage(flags=flags, site=SiteOptions(gpu_model="A10")))

    for model, handle in handles.items():
        site.wait(handle, Phase.ENDED)
        assert f'"gpus": ["{model}"]' in site.text(handle, "starts/0001/journal-0.jsonl")
    assert "0 are able to run your job" in re.sub(r"\s+", " ", site.sh(f"condor_q -better-analyze {unmatched.id}"))


@on_slurm
def test_slurm_lists_its_partitions_and_takes_the_options(site):
    offered = site.scheduler.offers()
    assert [(each.name, each.is_default, each.max_gpus, each.gpu_types) for each in offered.partitions] == [
        ("normal", True, 2, ("pretend_a100",)),
        ("preempt", False, 2, ("pretend_a100",)),
    ]
    assert (offered.partitions[0].max_minutes, offered.accounts) == (2880, ())

    site.scheduler = site.with_setup("export SBATCH_ACCOUNT=usual")
    wish = SiteOptions(gpu_model="pretend_a100", exclude="n[1]", slurm_account="lab")
    handle = site.submit(
        site.stage("import os; print(os.environ['SLURM_JOB_ACCOUNT'], os.environ['SLURMD_NODENAME'])", site=wish)
    )
    site.wait(handle, Phase.ENDED)
    assert site.text(handle, "starts/0001/log-0.txt") == "lab n2\n"

    (refusal,) = site.scheduler.submit([site.stage(site=SiteOptions(constraint="missing"))])
    assert isinstance(refusal, Refused)
    assert "feature" in str(refusal)
