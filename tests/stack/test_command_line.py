import json
import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.stack.harness import unpack

pytestmark = pytest.mark.slow

SCRIPT = "import pathlib, sys\nprint('got', sys.argv[1:])\npathlib.Path('weights.txt').write_text('trained')\n"


def test_from_a_token_on_the_page_to_a_model_on_disk(portal, page, tmp_path):
    def gpuportal(*words, typed=None, code=0):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("GPUPORTAL_")}
        options = {"env": {**variables, "XDG_CONFIG_HOME": str(tmp_path)}, "cwd": tmp_path, "input": typed}
        done = subprocess.run([*portal.program, *words], capture_output=True, text=True, timeout=180, **options)
        assert done.returncode == code, done.stderr
        return done.stdout

    page.get_by_role("button", name="your account").click()
    page.get_by_role("link", name="Tokens").click()
    page.get_by_label("Name").fill("laptop")
    page.keyboard.press("Enter")
    gpuportal("login", portal.url, typed=page.locator("#secret").inner_text())

    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "train.py").write_text(SCRIPT)
    assert "got ['--lr', 'a b']" in gpuportal(
        "submit", "study", "--cluster", "practice-slurm", "-f", "--", "--lr", "a b"
    )
    (job,) = json.loads(gpuportal("status", "--json"))["items"]
    gpuportal("download", str(job["id"]))
    assert unpack((tmp_path / "model.tar.gz").read_bytes()) == {"weights.txt": b"trained"}

    page.get_by_role("button", name="Revoke laptop").click()
    expect(page.get_by_text("No tokens yet")).to_be_visible()
    gpuportal("status", code=3)


@pytest.fixture
def reference(portal, page):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto("/api/v1/docs")
    yield page
    assert all(url.startswith((portal.url, "data:")) for url in loaded)


def test_the_reference_loads_nothing_from_elsewhere(reference):
    expect(reference.get_by_text("Submit a sweep")).to_be_visible()


@pytest.mark.full
def test_the_reference_sends_a_multipart_request(api, page, reference):
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_label("auth-bearer-value").fill(api.token)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").click()
    page.get_by_text("Check a job and see its submit file").click()
    expect(page.get_by_text("Memory on each node, in MB.")).to_be_visible()
    page.get_by_role("button", name="Try it out").click()
    page.locator("[data-property-name=cluster] input[type=text]").fill("practice-slurm")
    page.locator("[data-property-name=script] input[type=file]").set_input_files(__file__)
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("#SBATCH")
