"""A researcher connects their own account in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.login_node import PASSCODE, PASSWORD, LoginNode

pytestmark = [pytest.mark.slow, pytest.mark.full]


@pytest.fixture
def node(portal, tmp_path):
    node = LoginNode(tmp_path / "node").start()
    fields = f"name='campus', scheduler='slurm', host='127.0.0.1', port={node.port}"
    assert portal.command("manage", "shell", "-c", f"Cluster.objects.create({fields})").returncode == 0
    yield node
    portal.command("manage", "shell", "-c", "Cluster.objects.filter(name='campus').delete()")
    node.stop()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_password_and_passcode_then_a_certificate_from_files(page, portal, node):
    live = page.locator("#live")
    page.get_by_role("link", name="Clusters").click()
    page.get_by_role("link", name="Connect my account").click()
    page.get_by_label("User name").fill("duo")
    press(page, "Save")
    press(page, "Connect")
    expect(page.locator("#fingerprint")).to_have_text(node.keygen("-l", "-f", "host_key").split()[1])
    press(page, "It matches: pin it and connect")
    for prompt, answer in (("Password:", PASSWORD), ("One-time password", PASSCODE)):
        expect(live.get_by_label(prompt)).to_be_focused()
        page.keyboard.type(answer, delay=50)  # through several polls
        page.keyboard.press("Enter")
    expect(live).to_contain_text("/node/home/gpuportal-jobs is writable")
    stored = [path for path in (*portal.home.glob("*"), *portal.home.glob("logs/*")) if path.is_file()]
    assert stored and not [path for path in stored if b"battery" in path.read_bytes()]

    node.hang_up()
    expect(page.get_by_role("button", name="Sign in again")).to_be_visible()

    certificate = node.certify(node.new_key("own"))
    page.get_by_text("Change the login").click()
    page.get_by_label("User name").fill("keyed")
    page.get_by_label("An SSH certificate").check()
    file = {"name": "own-cert.pub", "mimeType": "text/plain", "buffer": certificate.encode("utf-16")}
    page.get_by_label("-cert.pub file").set_input_files(file)
    page.get_by_label("the key's file").set_input_files(node.folder / "own")
    expect(page.get_by_label("Its private key", exact=True)).not_to_be_empty()
    press(page, "Save")
    press(page, "Connect")
    expect(live).to_contain_text("Logged in as keyed")

    press(page, "Remove account")
    expect(page.get_by_role("status").filter(has_text="The account is removed")).to_be_visible()
