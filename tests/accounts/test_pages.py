"""The account pages and who may use them. No worker runs, and nothing listens at the cluster's address."""

import pytest
from django.core.exceptions import ValidationError
from django.test import Client

from clusters import access, urls
from clusters.models import Account, Checkup, Cluster
from gpuportal.schedulers import hostkeys, keys

KEY = keys.public_half(keys.generate())
BUTTONS = [pattern.name for pattern in urls.urlpatterns if pattern.name not in ("list", "account")]


def test_the_list_has_every_ssh_cluster_that_is_open_even_with_nothing_in_it(alice, staff):
    assert "Ask the portal's staff to add" in alice.page("/clusters")
    place = {"scheduler": "slurm", "host": "127.0.0.1"}
    Cluster.objects.create(name="bare", notes="Use <b>the VPN</b>.", **place)
    for name, fields in {
        "off": {"enabled": False},
        "inner": {"staff_only": True},
        "here": {"transport": "local"},
    }.items():
        Cluster.objects.create(name=name, **place, **fields)

    page = alice.page("/clusters")
    assert "/clusters/bare/account" in page and "Use &lt;b&gt;the VPN" in page and "/clusters/add" not in page
    for name in ("off", "inner", "here", "practice-slurm"):
        assert f"/clusters/{name}/" not in page
        assert alice.browser.post(f"/clusters/{name}/account", {"username": "a", "method": "key"}).status_code == 404
    assert "/clusters/inner/" in staff.page("/clusters") and '"/clusters/add"' in staff.page("/clusters")


def test_a_user_sets_no_address_path_or_pin(me, cluster):
    me.save("me", "key", host="elsewhere", key_file="/etc/key", host_key=KEY, state="connected", owner="")
    account = me.account
    assert (account.key_file, account.host_key, account.state, account.cluster.host) == ("", "", "new", cluster.host)
    assert not Checkup.objects.exists()


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"username": ""}, "required"),
        ({"username": "me@127.0.0.1"}, "Leave out"),
        ({"username": "-o me"}, "Give the name"),
        ({"method": "file"}, "valid choice"),
        ({"work_root": "~/jobs"}, "Leave out"),
        ({"work_root": "jobs; reboot"}, "cannot be used as a folder"),
        ({"method": "certificate", "private_key": KEY}, "not the .pub one"),
    ],
)
def test_a_login_that_cannot_work_is_refused(me, cluster, fields, reason):
    assert reason in me.save(**{"username": "me", **fields})
    assert not cluster.accounts.exists()


def test_nobody_reaches_anothers_account(me, visit, bob, staff, cluster):
    me.save("alices", "key")
    me.press("connect")
    Account.objects.create(cluster=cluster, username="lab")
    before = list(Account.objects.values()), list(Checkup.objects.values())
    for button in BUTTONS:
        assert Client().post(f"{me.url}/{button}").url.startswith("/sign-in")
        assert bob.browser.post(f"/clusters/site/shared/{button}").status_code == 404
        for other in (bob, staff):
            assert "alices" not in visit(other).press(button)
    assert "alices" not in staff.page(f"/admin/clusters/cluster/{cluster.pk}/change/")
    assert "in the admin site" in visit(staff, "shared").press("remove")
    assert (list(Account.objects.values()), list(Checkup.objects.values())) == before


def test_jobs_move_to_an_own_account_once_it_has_connected_and_stay_when_it_goes(me, alice, cluster):
    cluster.pools.create(name="gpu", partition="gpu")
    me.save("me", "key")
    assert "site" not in access.accounts_of(alice.user)
    shared = Account.objects.create(cluster=cluster, username="lab")
    assert access.accounts_of(alice.user)["site"] == shared == cluster.accounts.first()

    cluster.accounts.update(state="connected")
    job = alice.submit(cluster="site")
    assert job.account == me.account
    me.press("remove")
    assert (me.account.private_key, access.accounts_of(alice.user)["site"]) == ("", shared)
    assert "This account was removed" in alice.page(job.get_absolute_url())

    Cluster.objects.update(enabled=False)
    me.save("me")
    assert (me.account, me.account.state) == (job.account, "off")


def test_an_account_without_jobs_leaves_nothing_behind(me, cluster):
    me.save("me", "key")
    assert "authorized_keys" in me.press("remove")
    assert not cluster.accounts.exists()


def test_staff_remove_the_account_of_someone_who_has_left(me, staff):
    me.save("me", "key")
    everything = list(Account.objects.values_list("pk", flat=True))
    staff.browser.post("/admin/clusters/account/", {"action": "remove", "_selected_action": everything})
    assert [account.cluster.practice for account in Account.objects.all()] == [True, True]


def test_only_a_changed_login_ends_the_connection(me, cluster):
    me.save("me", "key")
    cluster.accounts.update(state="connected")
    key = me.public_key
    me.save("me", "key", work_root="/scratch/me")
    assert (me.account.state, me.account.work_root, me.public_key) == ("connected", "/scratch/me", key)
    me.save("me", "password")
    assert (me.account.state, me.account.private_key) == ("off", "")


def test_an_own_account_never_runs_as_the_portal(me, alice, cluster):
    cluster.pools.create(name="gpu", partition="gpu")
    me.save("me")
    cluster.accounts.update(state="connected")
    cluster.transport = "local"
    with pytest.raises(ValidationError, match="their own accounts"):
        cluster.full_clean()
    cluster.save()
    assert "site" not in access.accounts_of(alice.user)


def test_a_poll_leaves_a_page_alone_until_something_changes(me, alice):
    me.save("me")
    poll = f"{me.url}/live?stamp={alice.browser.get(me.url).context['stamp']}"
    assert alice.browser.get(poll).status_code == 204
    me.press("connect")
    assert "Waiting for the portal" in alice.page(poll)


@pytest.mark.parametrize(
    "text",
    [
        f"login.test,10.0.0.1 {KEY}",
        f"\ufeff[login.test]:2222\t{KEY} a comment\r\n",
        f"|1|c2FsdA==|aGFzaA== {KEY}",
        f"# login.test:22 SSH-2.0-OpenSSH_9.2\nlogin.test {KEY}\n",
    ],
    ids=range(4),
)
def test_staff_may_pin_a_line_of_known_hosts(cluster, text):
    cluster.host_key = cluster.jump_host_key = text
    cluster.full_clean()
    assert cluster.host_key == cluster.jump_host_key == KEY
    assert hostkeys.fingerprint(text) == hostkeys.parse_host_key(text).fingerprint


def test_staff_may_add_a_cluster_with_no_key_and_no_account(staff):
    inlines = {
        f"{name}-{count}_FORMS": 0 for name in ("accounts", "environments", "pools") for count in ("TOTAL", "INITIAL")
    }
    environment = {
        f"environments-{name}": value
        for name, value in {"TOTAL_FORMS": 1, "0-name": "a", "0-python": "python3", "0-position": 0}.items()
    }
    fields = {"name": "lab", "scheduler": "slurm", "transport": "ssh", "host": "127.0.0.1", "port": 1, "enabled": "on"}
    fields |= {"tick_seconds": 30, "sample_seconds": 300}
    assert staff.browser.post("/admin/clusters/cluster/add/", fields | inlines | environment).status_code == 302
    assert "/clusters/lab/account" in staff.page("/clusters")
