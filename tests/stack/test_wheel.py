import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata

import pytest
import requests

from tests.stack.harness import ROOT, Portal


def test_every_dependency_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    constraints = (ROOT / "constraints.txt").read_text().lower().replace("_", "-").splitlines()
    for requirement in [
        *project["dependencies"],
        *(name for extra in project["optional-dependencies"].values() for name in extra),
    ]:
        pin = re.sub(r"\[.*\]|;.*", "", requirement)
        assert pin in constraints or pin.replace("tensorflow", "tensorflow-cpu") in constraints


@pytest.mark.slow
def test_it_runs_a_job_from_its_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    installed = tmp_path / "installed"
    venv.create(installed, symlinks=True)
    python = installed / "bin" / "python"
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True)
    # The dependencies are borrowed, without the file that points at the checkout.
    (packages,) = installed.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    found = subprocess.check_output([python, "-I", "-c", "import portal; print(portal.__file__)"], text=True)
    assert found.startswith(str(packages))

    portal = Portal(tmp_path, [installed / "bin" / "gpuportal"])
    try:
        assert portal.command("--version").stdout == f"gpuportal {metadata.version('gpuportal')}\n"
        api, browser = portal.start().client("admin"), requests.Session()
        browser.get(portal.link)
        assert "train_digits.py" in browser.get(f"{portal.url}/jobs/new?example").text
        job = api.submit("practice-htcondor", "open('out', 'w').write('made')")
        api.wait(job, "succeeded")
        assert api.model(job) == {"out": b"made"}
        for page in (f"jobs/{job}", "admin/"):
            assets = re.findall(r'"(/static/[^"]+)"', browser.get(f"{portal.url}/{page}").text)
            assert {browser.get(portal.url + asset).status_code for asset in assets} == {200}
    finally:
        portal.stop()
