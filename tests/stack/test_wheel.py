import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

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


def install(source, folder, *options):
    """Into a new environment outside the checkout. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, *options, source], check=True, cwd=folder, env=_without_the_checkout(), timeout=1200)
    (packages,) = folder.glob("lib/*/site-packages")
    return packages


def _without_the_checkout():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A wheel that is built from the checkout, and the URL of a repository whose one commit is what git would keep."""
    folder = tmp_path_factory.mktemp("sources")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    repository = folder / "repository"
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        subprocess.run([*git, *words], cwd=repository, check=True)
    (wheel,) = folder.glob("*.whl")
    # Older versions of pip take extras only with a URL that has a host.
    return {"wheel": wheel.as_uri(), "git": f"git+{repository.as_uri().replace('///', '//localhost/', 1)}"}


@contextlib.contextmanager
def started(folder, installed):
    """Yields its API and the example that it carries. Afterwards the pages of job 1 must have all their files."""
    portal = Portal(folder, [installed / "bin/gpuportal"], PYTHONPATH="")
    where = [installed / "bin/python", "-c", "import portal; print(portal.__file__)"]
    package = Path(subprocess.check_output(where, env=portal.environment, cwd=folder, text=True).strip()).parent
    assert package.is_relative_to(installed)
    try:
        assert portal.command("--version").stdout == f"gpuportal {metadata.version('gpuportal')}\n"
        api, browser = portal.start().client("admin"), requests.Session()
        browser.get(portal.link)
        assert "train_digits.py" in browser.get(f"{portal.url}/jobs/new?example").text
        yield api, package / "examples/train_digits.py"
        for page in ("jobs/1", "admin/"):
            assets = re.findall(r'"(/static/[^"]+)"', browser.get(f"{portal.url}/{page}").text)
            assert {browser.get(portal.url + asset).status_code for asset in assets} == {200}
    finally:
        portal.stop()


@pytest.mark.slow
def test_the_wheel_and_a_git_url_install_the_same_files_which_run_a_job(sources, tmp_path):
    files = {}
    for kind, source in sources.items():
        packages = install(source, tmp_path / kind, "--no-deps")
        own = [
            file for file in packages.rglob("*") if file.is_file() and file.name not in ("RECORD", "direct_url.json")
        ]
        files[kind] = {file.relative_to(packages): file.read_bytes() for file in own}
        # The dependencies are borrowed, without the file that points at the checkout.
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert files["wheel"] == files["git"]
    # The practice clusters' sandbox hides what is borrowed, so this job does without TensorFlow.
    with started(tmp_path, tmp_path / "git") as (api, example):
        assert example.read_bytes() == (ROOT / "examples/train_digits.py").read_bytes()
        job = api.submit("practice-htcondor", "open('out', 'w').write('made')")
        api.wait(job, "succeeded")
        assert api.model(job) == {"out": b"made"}


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_clean_install_runs_the_main_job(sources, tmp_path, kind):
    """With no constraints, so that pip chooses what it would for a user."""
    try:
        install(f"gpuportal[practice] @ {sources[kind]}", tmp_path / "installed")
        with started(tmp_path, tmp_path / "installed") as (api, example):
            job = api.submit("practice-htcondor", example.read_bytes(), example.name, arguments="--epochs 2")
            assert api.wait(job, "succeeded", seconds=300)["epoch"] == 2
            assert "Test accuracy: 0." in api.log(job)
            assert list(api.model(job)) == ["model.keras"]
    finally:
        shutil.rmtree(tmp_path / "installed")
