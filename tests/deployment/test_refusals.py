"""What a deployment will not do."""

import runpy
import secrets

import pytest
from django.core.management import CommandError, call_command

from clusters import leases
from clusters.models import Account, Cluster
from gpuportal.schedulers.errors import Refused
from tests.portal.test_admin import CLUSTER
from tests.stack.harness import ROOT
from workers.holdings import Holdings
from workers.link import Address

GOOD = {"DEPLOYED": "1", "PUBLIC_URL": "https://gpu.example.invalid", "SECRET_KEY": secrets.token_hex(32)}


def read_settings(monkeypatch, **variables):
    for name, value in (GOOD | variables).items():
        monkeypatch.setenv(f"GPUPORTAL_{name}", value)
    return runpy.run_path(str(ROOT / "portal/settings/services.py"))


def test_the_public_address_is_the_host_that_is_answered(monkeypatch):
    read = read_settings(monkeypatch, PUBLIC_URL="https://gpu.example.invalid:8443/", REDIS_URL="redis://:x@redis/2")
    assert "gpu.example.invalid" in read["ALLOWED_HOSTS"]
    assert read["CSRF_TRUSTED_ORIGINS"] == ["https://gpu.example.invalid:8443"]
    assert read["REDIS_URL"] == read["CELERY_BROKER_URL"] == "redis://:x@redis/2"


@pytest.mark.parametrize(("query", "threshold"), [("", 1), ("&prepare_threshold=off", None)])
def test_prepared_statements_can_be_done_without(monkeypatch, query, threshold):
    read = read_settings(monkeypatch, DATABASE_URL=f"postgres://gpuportal@postgres/gpuportal?sslmode=require{query}")
    assert read["DATABASES"]["default"]["OPTIONS"] == {"sslmode": "require", "prepare_threshold": threshold}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SECRET_KEY", "hunter2"),
        ("SECRET_KEY", "hunter2" * 10),
        ("SECRET_KEY", f"django-insecure-{'0123456789abcdef' * 4}"),
        ("PUBLIC_URL", ""),
        ("PUBLIC_URL", "http://gpu.example.invalid"),
        ("PUBLIC_URL", "https://example.invalid/gpu"),
        ("REDIS_URL", "redis:6379"),
        ("REDIS_URL", "redis://:hunter2/+@redis:6379/0"),
        ("DATABASE_URL", "postgres://gpuportal:hunter2@postgres/gpuportal?prepare_threshold=none"),
        ("DATABASE_URL", "postgres://gpuportal:hunter2/+@postgres:5432/gpuportal"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(monkeypatch, name, value):
    with pytest.raises(SystemExit, match=f"GPUPORTAL_{name}") as refusal:
        read_settings(monkeypatch, **{name: value})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("option", "advice"),
    [("--bind=192.0.2.1:8000", "GPUPORTAL_DEPLOYED"), ("--bind=8000", "with a port"), ("--processes=0", "above 0")],
)
def test_a_web_server_that_should_not_run_is_refused(option, advice):
    with pytest.raises(CommandError, match=advice):
        call_command("web", option)


@pytest.mark.parametrize("kind", [{"practice": True}, {"practice": False, "transport": "local"}], ids=str)
def test_a_restored_cluster_that_would_run_jobs_here_is_never_used(staff, settings, kind):
    Cluster.objects.update(**kind)
    job = staff.submit()
    settings.DEPLOYED = True
    assert staff.get("clusters").json() == []
    assert "No cluster is open" in staff.refusal()
    assert "practice-htcondor" not in staff.page("/jobs/new?example")
    assert Cluster.BARRED in staff.page("/admin/clusters/cluster/")

    assert not leases.wanted().exists()
    Holdings().renew()
    assert Cluster.BARRED in staff.page(job.get_absolute_url())
    with pytest.raises(Refused, match="off in a deployment"):
        Address.of(Account.objects.first())


def test_staff_cannot_add_a_local_cluster_but_can_switch_one_off(staff, settings):
    settings.DEPLOYED = True
    for fields in (CLUSTER, CLUSTER | {"enabled": ""}):
        assert "Choose SSH" in staff.browser.post("/admin/clusters/cluster/add/", fields).text
    restored = Cluster.objects.create(name="lab", scheduler="slurm", transport="local", enabled=False)
    restored.full_clean()
    over_ssh = CLUSTER | {"name": "site", "transport": "ssh", "host": "login.example.invalid"}
    assert staff.browser.post("/admin/clusters/cluster/add/", over_ssh).status_code == 302
