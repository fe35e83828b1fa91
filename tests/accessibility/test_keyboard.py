"""The portal with no pointer. Only a file is chosen by other means, once a key has opened the browser's dialog."""

import re

import pytest
from playwright.sync_api import expect

from jobs import actions
from jobs.models import Job
from tests.accessibility import scenery
from tests.accessibility.reader import PHONE

pytestmark = pytest.mark.slow

FOCUS = """() => {
  const element = document.activeElement;
  if (element === document.body) return null;
  const [style, box] = [getComputedStyle(element), element.getClientRects()[0]];
  const [x, y] = [box.left + box.width / 2, (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2];
  const order = window.last?.isConnected ? last.compareDocumentPosition(element) : Node.DOCUMENT_POSITION_FOLLOWING;
  window.last = element;
  return {
    name: (element.ariaLabel ?? element.labels?.[0]?.textContent ?? element.textContent).trim(),
    isMarked: style.outlineStyle !== "none" && parseFloat(style.outlineWidth) >= 2,
    isSeen: element.contains(document.elementFromPoint(x, y)),
    follows: Boolean(order & Node.DOCUMENT_POSITION_FOLLOWING),
  };
}"""
# Whatever is added to a live region, which is what a screen reader says unasked.
LISTEN = """() => {
  window.heard = [];
  const region = ({ target }) => target.closest("[aria-live], [role=status], [role=alert], [role=log]");
  new MutationObserver((changes) => {
    const added = changes.filter(region).flatMap(({ addedNodes }) => [...addedNodes]);
    const text = added.map((node) => node.textContent).join("").replace(/\\s+/g, " ").trim();
    if (text) heard.push(text);
  }).observe(document.body, { childList: true, subtree: true });
}"""


def stops(page):
    """Presses Tab until the page's end. Each stop must be marked, in sight, and later in the page than the last."""
    page.wait_for_load_state()
    page.evaluate("window.last = null")
    for _ in range(150):
        page.keyboard.press("Tab")
        if not (stop := page.evaluate(FOCUS)):
            return
        assert stop["isMarked"] and stop["isSeen"] and stop["follows"], stop
        yield stop["name"]
    raise AssertionError("The focus is trapped.")


def tab_to(page, name):
    assert any(stop.startswith(name) for stop in stops(page)), f"Tab does not reach {name}."


def skip_to_content(page):
    assert next(stops(page)) == "Skip to content"
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_be_focused()


def leave_by(page, name):
    tab_to(page, name)
    with page.expect_navigation():
        page.keyboard.press("Enter")


@pytest.fixture
def stage(alice):
    stage = scenery.Stage(alice)
    yield stage
    stage.close()


def test_a_job_is_submitted_followed_and_cancelled_by_keyboard(alice, stage, reader):
    page, keys = reader.page, reader.page.keyboard
    alice.user.set_password("a long password")
    alice.user.save()
    page.goto("/")
    expect(page.get_by_label("Username")).to_be_focused()
    keys.type("alice")
    tab_to(page, "Password")
    keys.type("a long password")
    leave_by(page, "Sign in")

    skip_to_content(page)
    leave_by(page, "New job")
    skip_to_content(page)
    with page.expect_file_chooser() as dialog:
        tab_to(page, "Script")
        keys.press("Space")
    dialog.value.set_files({"name": "train.py", "mimeType": "text/plain", "buffer": scenery.LOOP.encode()})
    expect(page.get_by_label("Script", exact=True)).to_have_accessible_description(
        re.compile("A Python or shell script")
    )
    tab_to(page, "Cluster")
    keys.press("ArrowDown")
    expect(page.locator("#preview")).to_contain_text("#SBATCH")
    tab_to(page, "preempt")
    keys.press("Space")
    expect(page.locator("#preview")).to_contain_text("--partition=normal,preempt")
    leave_by(page, "Submit job")
    job = Job.objects.get()
    assert (job.cluster.name, job.pools) == ("practice-slurm", ["normal", "preempt"])

    # Updates leave the reader's place alone, and only the state is read out.
    page.evaluate(LISTEN)
    skip_to_content(page)
    tab_to(page, "Submit file")
    keys.press("Enter")
    stage.take(job)
    stage.train(3)
    expect(page.locator("#where")).to_contain_text("gpu7")
    expect(page.locator("#submit-file summary")).to_be_focused()
    expect(page.locator("#submit-file pre")).to_be_visible()
    stage.say("epoch", epoch=4, epochs=20, metrics={"loss": 0.25})
    stage.follow()
    expect(page.locator("#status")).to_contain_text("Epoch 4 of 20")
    heard = page.evaluate("heard")
    assert heard[-1] == f"train.py #{job.pk} running"
    assert len(heard) == len(set(heard)) <= 2  # it may have been seen queued

    page.goto(job.get_absolute_url())
    expect(page.get_by_role("img", name="loss goes from 1.558 to 0.25")).to_be_visible()
    page.evaluate(LISTEN)
    tab_to(page, "loss and val_loss by epoch")
    keys.press("Home")
    keys.press("ArrowRight")
    assert page.evaluate("heard")[-1] == "epoch 2, loss 1.213, val_loss 1.253"
    assert {"Log", "GPUs", "Submit file"} <= set(stops(page))

    page.goto(job.get_absolute_url())
    leave_by(page, "Cancel")
    expect(page.locator("h1")).to_contain_text("cancelling")
    stage.leave()
    expect(page.locator("h1")).to_contain_text("cancelled")


def test_menus_and_live_sections_keep_the_focus_on_a_phone(alice, reader):
    page, keys = reader.page, reader.page.keyboard
    job, ids = alice.submit(), scenery.belongings(alice)
    reader.become(alice)
    reader.use(PHONE)
    page.goto(job.get_absolute_url())
    assert page.locator(".top").bounding_box()["height"] < 60
    tab_to(page, "Menu")
    keys.press("Enter")
    tab_to(page, "Sweeps")
    keys.press("Escape")
    expect(page.get_by_role("button", name="Menu")).to_be_focused()
    expect(page.get_by_role("link", name="Sweeps")).to_be_hidden()
    tab_to(page, "alice, your account")
    keys.press("Enter")
    tab_to(page, "Sign out")
    tab_to(page, "Pause")
    expect(page.locator("#account-menu")).to_be_hidden()

    # A button that is gone hands the focus to no other button.
    actions.pause(job.pk)
    expect(page.locator("#resume")).to_be_visible()
    expect(page.locator("#actions")).to_be_focused()

    building = alice.user.environments.filter(pk=ids["preparing_environment"])
    building.update(log="Collecting torch\n" * 100)
    page.goto(building.get().get_absolute_url())
    log = page.get_by_role("region", name="Log")
    tab_to(page, "Log")
    keys.press("Home")
    page.wait_for_function("() => document.activeElement.scrollTop < 0")
    building.update(log="Collecting torch\n" * 100 + "Installed")
    expect(log).to_contain_text("Installed")
    expect(log).to_be_focused()
    assert log.evaluate("box => box.scrollTop") < 0

    page.goto("/datasets")
    tab_to(page, "Delete scans")
    alice.user.datasets.filter(name="scans").update(state="ready")
    page.evaluate("document.body.dispatchEvent(new Event('datasets-changed'))")
    expect(page.locator("#announcements")).to_have_text("scans: ready.")
    expect(page.get_by_role("button", name="Delete scans")).to_be_focused()
