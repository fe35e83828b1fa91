"""A group's limits and sharing, from the browser down to the real schedulers."""

import pytest
from playwright.sync_api import expect

from tests.stack.harness import CLUSTERS

pytestmark = pytest.mark.slow

COUNTER = """
import time
from gpuportal import epochs
done = []
for epoch in epochs(10000, done=done):
    done.append(epoch)
    print("epoch", epoch, "of", len(done), flush=True)
    time.sleep(1)
"""


def as_staff(portal, code):
    ran = portal.command("manage", "shell", "-c", code)
    assert ran.returncode == 0, ran.stderr


def test_a_members_job_waits_for_the_groups_gpu_and_a_shared_one_is_read_only(portal, page):
    owner, reader = portal.client("sharer"), page.locator(".who span").inner_text()
    as_staff(
        portal,
        "lab = Group.objects.create(name='vision')\n"
        f"lab.members.set(User.objects.filter(username__in=['sharer', '{reader}']))\n"
        "Quota.objects.create(group=lab, gpus=1)",
    )
    first = owner.submit(CLUSTERS[1], "import time; time.sleep(600)")
    second = owner.submit(CLUSTERS[1], "print('my turn')", group="vision", name="second")
    page.get_by_role("link", name="Groups").click()
    page.get_by_role("link", name="vision").click()
    expect(page.locator(".meters")).to_contain_text("1 of 1")
    page.get_by_role("link", name="second").click()
    expect(page.locator(".reason")).to_contain_text("the group vision may use 1 GPU at once")
    expect(page.locator("main button:not([data-copy])")).to_have_count(0)
    owner.cancel(first)
    owner.wait(second, "succeeded")
    expect(page.locator("#log")).to_contain_text("my turn")
    expect(page.locator("#heading .state")).to_have_text("succeeded")
    expect(page.locator("main button:not([data-copy])")).to_have_count(0)


@pytest.mark.full
@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_job_leaves_when_its_hours_are_used_up_and_goes_on_with_more(portal, cluster):
    name = f"spender-{cluster}"
    api = portal.client(name)
    job = api.submit(cluster, COUNTER)
    api.wait(job, lambda job: job["checkpoint_epoch"])
    as_staff(portal, f"Quota.objects.create(user=User.objects.get(username='{name}'), gpu_hours=0.0001)")
    assert "waits for GPU-hours" in api.wait(job, "waiting")["reason"]
    saved = api.wait(job, lambda _: api.get("limits").json()["used"]["gpus"] == 0)["checkpoint_epoch"]
    as_staff(portal, f"Quota.objects.filter(user__username='{name}').update(gpu_hours=1)")
    went_on = api.wait(job, lambda job: job["starts"] == 2 and job["checkpoint_epoch"] > saved + 1)
    assert api.log(job).count("epoch 0 of 1\n") == 1
    assert not went_on["needs_portal"]
    api.cancel(job)
