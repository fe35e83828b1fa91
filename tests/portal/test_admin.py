import re

import pytest
from django.contrib import admin
from django.core.management import call_command
from django.test import Client

from clusters.models import Cluster, Pool
from jobs.models.notifications import AllowedHost
from portal.models import CampusIdentity, User
from tests import labs


def inline(prefix, **fields):
    counts = {"TOTAL_FORMS": int(bool(fields)), "INITIAL_FORMS": 0}
    return {f"{prefix}-{name}": value for name, value in (counts | {f"0-{k}": v for k, v in fields.items()}).items()}


CLUSTER = {
    **{"name": "lab", "scheduler": "htcondor", "enabled": "on", "transport": "local", "port": 22},
    **{"tick_seconds": 30, "sample_seconds": 300},
    **inline("accounts", work_root="gpuportal-jobs"),
    **inline("environments", name="tf", python="python3", position=0),
    **inline("pools"),
}
POOL = {"name": "main", "title": "Main", "reaches": "All.", "risks": "None.", "position": 0, "enabled": "on"}


def add_pool(staff, cluster, **fields):
    cluster_id = Cluster.objects.get(name=cluster).pk
    return staff.browser.post(
        "/admin/clusters/pool/add/", {**POOL, "cluster": cluster_id, **inline("lengths"), **fields}
    )


def test_every_admin_page_opens(staff):
    labs.group("lab", staff, gpus=1)
    AllowedHost.objects.create(host="hooks.example.invalid")
    CampusIdentity.objects.create(user=staff.user, issuer="https://login.example.invalid", subject="1", name="staff")
    for model in admin.site._registry:
        base = f"/admin/{model._meta.app_label}/{model._meta.model_name}"
        assert model._meta.verbose_name.lower() in staff.page(f"{base}/").lower()
        assert "<form" in staff.page(f"{base}/{model.objects.first().pk}/change/")


def test_a_cluster_that_staff_add_takes_jobs(staff, alice):
    assert staff.browser.post("/admin/clusters/cluster/add/", CLUSTER).status_code == 302
    assert "until it has a pool" in staff.page("/admin/clusters/cluster/")
    assert add_pool(staff, "lab", flags='{"want_ospool": true}').status_code == 302
    assert "want_ospool = true" in alice.submit(cluster="lab").submissions.get().submit_file


@pytest.mark.parametrize(
    ("cluster", "fields"),
    [
        ("practice-htcondor", {"flags": '{"+A": "x\\nqueue 9"}'}),
        ("practice-htcondor", {"flags": '{"executable": "x"}'}),
        ("practice-htcondor", {"flags": '{"+A": [1]}'}),
        ("practice-htcondor", {"flags": '["+A"]'}),
        ("practice-htcondor", {"partition": "gpu"}),
        ("practice-slurm", {"partition": "gpu --nodes=9"}),
        ("practice-slurm", {}),
    ],
)
def test_a_pool_that_could_not_be_submitted_to_is_refused(staff, cluster, fields):
    assert "errorlist" in add_pool(staff, cluster, **fields).text
    assert not Pool.objects.filter(name="main").exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"transport": "ssh"},
        {"transport": "ssh", "host": "me@127.0.0.1:22"},
        {"host_key": "not a key"},
        {"accounts-TOTAL_FORMS": 2, "accounts-1-work_root": "second-shared"},
        {"accounts-0-work_root": "my jobs"},
        {"environments-0-python": "python3\nreboot"},
    ],
)
def test_a_cluster_that_could_not_be_used_is_refused(staff, fields):
    assert "errorlist" in staff.browser.post("/admin/clusters/cluster/add/", CLUSTER | fields).text


def test_staff_let_a_new_user_in_by_a_link(staff):
    staff.browser.post("/admin/portal/user/add/", {"username": "new", "usable_password": "false"})
    action = {"action": "make_links", "_selected_action": User.objects.get(username="new").pk}
    link = re.search(r"/sign-in/\w+", staff.browser.post("/admin/portal/user/", action, follow=True).text)[0]
    assert "<span>new</span>" in Client().get(link, follow=True).text


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", check=True, dry_run=True)  # exits if they do not
    call_command("check", fail_level="WARNING")
