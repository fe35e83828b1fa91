from dataclasses import replace
from pathlib import Path

import pytest

from clusters import offers, presets
from clusters.models import Account, Cluster
from gpuportal.schedulers.slurm import inventory

GOLDEN = Path(__file__).parent / "golden"
PRESETS = {
    "chtc": {"pools": ["gpulab", "backfill", "campus", "ospool"], "minutes": 600, "gpu_capability": "8"},
    "ospool": {"minutes": 1500, "requirements": 'OSGVO_OS_STRING == "RHEL 9"'},
    "ucalgary-arc": {"gpus": 2, "gpu_model": "A100", "slurm_account": "lab", "minutes": 90},
    "ucalgary-talc": {"exclusive": "true", "exclude": "n2"},
    "htcondor": {"gpu_model": "RTX 2080 Ti", "gpu_memory_mb": 10000},
    "slurm": {"pools": ["normal", "preempt"]},
}
SINFO = "preempt|infinite|4|8192|gpu:pretend_a100:2|(null)\nnormal*|2-00:00:00|4|8192|gpu:pretend_a100:2|(null)\n"


def added(preset, person):
    cluster = presets.every()[preset].add("site", "site.invalid")
    account = Account.objects.create(cluster=cluster, owner=person.user, username="someone")
    if cluster.scheduler == "slurm":
        offers.store(account, inventory.parse(SINFO, "", ""))
    return cluster


def golden(preset):
    (path,) = GOLDEN.glob(f"{preset}.*")
    return path.read_text()


def test_every_preset_has_a_golden_file():
    assert list(presets.every()) == list(PRESETS)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_gives_its_golden_submit_file(alice, preset):
    added(preset, alice)
    answer = alice.send("jobs/preview", cluster="site", **PRESETS[preset]).json()
    # Slurm's batch script is the same for all, and has a golden file of its own.
    assert answer["submit_file"].partition('\necho "$SLURM')[0] == golden(preset)


def test_staff_add_a_site_and_it_gets_no_account(staff, alice):
    assert alice.browser.get("/clusters/add").status_code == 403
    assert alice.browser.post("/clusters/add?preset=chtc", {"name": "a", "host": "a", "port": 22}).status_code == 403
    assert "University of Calgary" in staff.page("/clusters/add")

    fields = {"name": "chtc", "host": "ssh me@site.invalid", "port": 22}
    refused = staff.browser.post("/clusters/add?preset=chtc", fields)
    assert (refused.status_code, "only the host" in refused.text) == (422, True)
    assert staff.browser.post("/clusters/add?preset=chtc", {**fields, "host": "Site.invalid"}).status_code == 302
    assert "is taken" in staff.browser.post("/clusters/add?preset=chtc", {**fields, "host": "b.invalid"}).text

    cluster = Cluster.objects.get(name="chtc")
    assert (cluster.host, cluster.host_key, cluster.accounts.count(), cluster.pools.count()) == (
        "site.invalid",
        "",
        0,
        4,
    )


@pytest.mark.parametrize(
    ("fields", "epochs", "minutes", "warned"),
    [
        ({"pools": ["gpulab"]}, 1, None, False),
        ({"pools": ["gpulab", "ospool"]}, 1, 432, False),
        ({"pools": ["ospool", "backfill"], "checkpoint_epochs": 50}, 50, 216, False),
        ({"pools": ["backfill"], "checkpoint_minutes": 600}, None, 216, True),
        ({"pools": ["backfill"], "checkpoint_minutes": 30}, None, 30, False),
    ],
)
def test_the_interval_is_fitted_to_the_strictest_pool(alice, fields, epochs, minutes, warned):
    added("chtc", alice)
    job = alice.submit(cluster="site", **fields)
    assert (job.checkpoint_epochs, job.checkpoint_minutes, bool(job.warnings)) == (epochs, minutes, warned)


def test_staging_conflicts_with_pools_that_cannot_reach_it(alice):
    added("chtc", alice)
    fields = {"cluster": "site", "requirements": "(Target.haschtcstaging == true)"}
    assert "HasCHTCStaging conflicts with the pool campus" in alice.refusal(**fields, pools=["gpulab", "campus"])
    assert alice.submit(**fields, pools=["gpulab"]).site_options == {"requirements": fields["requirements"]}


def test_partitions_with_gpus_become_pools_and_staff_edits_stay(alice):
    cluster = added("slurm", alice)
    assert list(cluster.pools.values_list("name", "max_gpus", "max_minutes")) == [
        ("normal", 2, 2880),
        ("preempt", 2, None),
    ]
    cluster.pools.filter(name="preempt").update(enabled=False, max_gpus=1)
    account = cluster.accounts.get()
    later = inventory.parse(f"{SINFO}cpu|5:00|8|100|(null)|(null)\ngpu.big|5:00|8|1|gpu:8|(null)\n", "", "")
    assert not offers.is_news(account, offers.of(account))
    assert offers.is_news(account, replace(later, qos=("high",)))

    offers.store(account, later)

    assert list(cluster.pools.values_list("partition", "enabled", "max_gpus", "max_memory_mb")) == [
        ("normal", True, 2, 8192),
        ("preempt", False, 1, 8192),
        ("gpu.big", True, 8, None),
    ]
