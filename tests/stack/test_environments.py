"""Each kind of environment, prepared on the practice login node and then used by a job."""

import contextlib
import functools
import http.server
import json
import shlex
import sys
import threading

import pytest
from playwright.sync_api import expect

from gpuportal.practice.processes import wait_until
from tests.stack.harness import CLUSTERS, Portal

pytestmark = pytest.mark.slow
HTCONDOR, SLURM = CLUSTERS
HOME, ROOT = "/practice/data/home", "/practice/data/jobs/environments"
REPORT = """\
import importlib.util, json, os, sys
has_six = importlib.util.find_spec("six") is not None
facts = {"prefix": sys.prefix, "python": "%d.%d" % sys.version_info[:2], "six": has_six, **os.environ}
json.dump(facts, open("facts.json", "w"))
"""
# As PowerShell saves the export of a Windows computer.
EXPORTED = """\
name: tools
channels:
  - conda-forge
dependencies:
  - python=3.10=h4de0772_0_cpython
  - vc=14.3=hcf57466_18
  - lmod
  - pip:
      - six @ file:///C:/ci/six_1644875935023/work
      - pywin32==306
variables:
  FLAVOUR: plain
prefix: C:\\Users\\me\\miniconda3\\envs\\tools
""".replace("\n", "\r\n")


def prepare(api, cluster, expected="ready", file=None, **fields):
    files = {"file": ("environment.yml", file)} if file else None
    made = api.call("POST", "environments", data={"cluster": cluster, **fields}, files=files).json()
    show = lambda: api.get(f"environments/{made['id']}").json()  # noqa: E731
    wait_until(lambda: show()["state"] != "preparing", 400, "the environment")
    assert show()["state"] == expected, show()["log"][-4000:]
    return show()


def run(api, environment, script=REPORT):
    job = api.submit(environment["cluster"], script, environment=environment["name"])
    api.wait(job, "succeeded")
    return json.loads(api.model(job)["facts.json"])


@contextlib.contextmanager
def serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def api(portal):
    return portal.client("builder")


@pytest.fixture(scope="module")
def built(api):
    return prepare(api, SLURM, file=EXPORTED.encode("utf-16"))


@pytest.fixture(scope="module")
def prefix(portal, built):
    return portal.login(f"ls -d {ROOT}/tools-*/env").strip()


def test_a_build_needs_no_conda_and_leaves_nothing_else(portal, api, built, prefix):
    facts = run(api, built)
    assert (facts["prefix"], facts["python"], facts["six"], facts["FLAVOUR"]) == (prefix, "3.10", True, "plain")
    assert "LMOD_CMD" in facts  # its activation scripts have run
    assert "Successfully installed six" in built["log"]
    assert "vc, pywin32" in built["notes"][1]
    assert portal.login(f"find ~ {ROOT} -maxdepth 3 -name '*mamba*' -o -name pkgs -o -name .conda") == ""


def test_a_conda_environment_is_found_by_its_name(portal, api, prefix):
    portal.login(f"mkdir -p software/miniconda3/envs && ln -s {prefix} software/miniconda3/envs/tf")
    missing = prepare(api, SLURM, "failed", kind="conda", source="tg")
    assert "No conda environment is named tg" in missing["problem"]
    assert "tf" in missing["problem"].partition("one of:")[2]
    found = prepare(api, SLURM, kind="conda", source="source activate tf")
    assert run(api, found)["CONDA_PREFIX"] == f"{HOME}/software/miniconda3/envs/tf"
    api.call("DELETE", f"environments/{found['id']}")
    wait_until(lambda: not portal.login(f"find {ROOT} -maxdepth 1 -name 'tf-*'"), 60, "its folder to go")
    assert portal.login("software/miniconda3/envs/tf/bin/python -V").startswith("Python 3.10")


def test_modules_are_loaded_through_the_login_shells_function(portal, api, prefix):
    module = f'prepend_path("PATH", "{prefix}/bin")\nsetenv("LOADED_BY", "lmod")\n'
    portal.login(
        f"mkdir -p modules/python && printf %s {shlex.quote(module)} > modules/python/3.10.lua && "
        f"echo 'export MODULEPATH=~/modules; . {prefix}/lmod/lmod/init/bash' > .bashrc"
    )
    try:
        assert "cuda/9" in prepare(api, SLURM, "failed", kind="modules", modules="python/3.10 cuda/9")["problem"]
        loaded = prepare(api, SLURM, kind="modules", modules="module purge\r\nmodule load python/3.10")
        facts = run(api, loaded)
    finally:
        portal.login("rm .bashrc")
    assert (loaded["name"], facts["prefix"], facts["LOADED_BY"]) == ("python-3.10", prefix, "lmod")


def test_a_venv_is_added_and_used_in_the_browser(portal, page):
    portal.login(f"{sys.executable} -m venv --without-pip venvs/plain")
    page.goto("/jobs/new")
    page.get_by_role("link", name="Add an environment").click()
    page.get_by_label("A virtual environment").check()
    page.get_by_label("Where it is").fill("venvs/plan")
    page.get_by_label("Name", exact=True).fill("mine")
    page.get_by_role("button", name="Save environment").click()
    expect(page.get_by_role("alert")).to_have_text("There is no folder ~/venvs/plan on the cluster.")
    page.get_by_role("link", name="Change and try again").click()
    page.get_by_label("Where it is").fill("source $HOME/venvs/plain/bin/activate")
    page.get_by_role("button", name="Save environment").click()
    page.get_by_role("link", name="New job with it").click()
    expect(page.get_by_label("Environment", exact=True)).to_have_value("mine")
    script = {"name": "train.py", "mimeType": "text/plain", "buffer": b"import sys; print('in', sys.prefix)"}
    page.get_by_label("Script", exact=True).set_input_files(script)
    page.get_by_role("button", name="Submit job").click()
    expect(page.locator("#log")).to_contain_text(f"in {HOME}/venvs/plain", timeout=60_000)


def test_an_environment_that_has_gone_fails_the_job_and_says_so(portal, api):
    portal.login(f"{sys.executable} -m venv --without-pip venvs/gone")
    gone = prepare(api, SLURM, kind="venv", source="~/venvs/gone")
    portal.login("rm -r venvs/gone")
    job = api.submit(SLURM, REPORT, environment=gone["name"])
    assert "“gone” could not be started" in api.wait(job, "failed")["reason"]
    assert f"has no {HOME}/venvs/gone/bin/python" in api.log(job)


@pytest.mark.full
def test_a_failed_build_shows_why_and_can_be_stopped(portal, api):
    failed = prepare(api, SLURM, "failed", packages="six==0.0.404", name="wrong")
    assert failed["problem"].startswith("pip could not install")
    assert "No matching distribution found for six==0.0.404" in failed["log"]
    assert portal.login(f"find {ROOT}/wrong-* -mindepth 1 -type d") == ""
    again = api.call("POST", "environments", json={"cluster": SLURM, "packages": "six", "name": "wrong"}).json()
    wait_until(lambda: "Installing" in api.get(f"environments/{again['id']}").json()["log"], 100, "the build")
    api.call("DELETE", f"environments/{again['id']}")
    left = f"find {ROOT} -maxdepth 1 -name 'wrong-*'; pgrep -f 'prepare[.]sh|micro[m]amba' || true"
    wait_until(lambda: not portal.login(left), 60, "the build and its folder to go")


@pytest.mark.full
@pytest.mark.timeout(900)
def test_a_packed_environment_travels_by_path_and_by_address(portal, api):
    portal.login("mkdir -p staging")
    # pip replaces a package of conda's, which conda-pack must not bring back.
    packages = "dependencies: [python=3.12, six=1.17, {pip: [six==1.15.0]}]"
    packed = prepare(api, HTCONDOR, packages=packages, name="carried", destination=f"file://{HOME}/staging")
    script = REPORT.replace('"six": has_six', '"six": __import__("importlib.metadata").metadata.version("six")')
    script += "assert '1.15.0' in open(importlib.util.find_spec('six').origin).read()\n"
    script += "first = not os.path.exists('once'); open('once', 'w'); sys.exit(85 if first else 0)\n"
    facts = run(api, packed, script)
    assert (facts["python"], facts["six"]) == ("3.12", "1.15.0")
    assert facts["prefix"].endswith("/.gpuportal-environment")
    assert packed["disk_mb"] > 100

    (archive,) = (portal.data / "home/staging").iterdir()
    with serving(archive.parent) as url:
        for cluster in CLUSTERS:
            for source in (f"~/staging/{archive.name}", f"{url}/{archive.name}"):
                given = prepare(api, cluster, kind="packed", source=source)
                assert given["python"].startswith("3.12")
                assert run(api, given)["six"]
            assert (
                "could not download"
                in prepare(api, cluster, "failed", kind="packed", source=f"{url}/no.tgz")["problem"]
            )
    api.call("DELETE", f"environments/{packed['id']}")
    wait_until(lambda: not archive.exists(), 60, "the archive to go")


@pytest.mark.full
def test_an_existing_conda_environment_is_packed_for_htcondor(api, prefix):
    facts = run(api, prepare(api, HTCONDOR, kind="conda", source=prefix))
    assert (facts["python"], facts["six"], facts["FLAVOUR"]) == ("3.10", True, "plain")
    assert facts["prefix"].endswith("/.gpuportal-environment")


IMAGE = """
set -e
tools=$(realpath ../jobs/environments/apptainer-*/env) inside=$(realpath ../jobs/environments/inside-*/env)
mkdir -p root/{bin,etc,tmp,proc,dev,sys,home,var/tmp} bin && cp -a $inside root/usr
ln -s ../usr/bin/bash root/bin/bash && ln -s bash root/bin/sh && touch root/etc/{passwd,group}
libc=$(dirname $(ldd /bin/sh | grep -o '/.*/libc.so.6'))
cp -L --parents $(ldd /bin/sh | grep -o '/[^ ]*ld-linux[^ ]*') $libc/lib{c,m}.so.6 $libc/libdl.so.2 \\
    $libc/libpthread.so.0 $libc/lib{rt,util}.so.1 root
PATH=$tools/bin:$PATH apptainer build image.sif root
PATH=$tools/bin:$PATH apptainer build --sandbox unpacked root
# The sandbox can neither mount nor unpack a SIF file, so Apptainer is given the same image as a folder.
# It has no /var/tmp. Debian's HTCondor has the image with which it tests Apptainer only as a folder.
cat > bin/apptainer << END
#!/bin/bash
set -- "\\${@/exit_37.sif/singularity_test_sandbox}"
APPTAINER_NO_MOUNT=tmp PATH=$tools/bin:/usr/bin:/bin exec apptainer "\\${@/*image.sif/$PWD/unpacked}"
END
chmod +x bin/apptainer
mkdir modules && echo 'prepend_path("PATH", "'$PWD/bin'")' > modules/apptainer.lua
echo "export MODULEPATH=~/modules; . $tools/lmod/lmod/init/bash" > .bashrc
echo "SINGULARITY = $PWD/bin/apptainer" > ../htcondor/extra.conf
condor_restart -fast -daemon startd
"""
COUNTING = """\
import json, os, sys, time
from gpuportal import epochs
passes, process = [], os.urandom(8).hex()
for epoch in epochs(400, passes=passes):
    passes.append(process)
    print("epoch", epoch)
    time.sleep(0.2 if len(set(passes)) == 1 else 0)
json.dump({"image": os.environ["APPTAINER_NAME"], "python": sys.version[:3], "passes": passes}, open("facts.json", "w"))
"""


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_a_job_resumes_in_a_container_on_both_schedulers(own_portal: Portal):
    portal = own_portal.start()
    api = portal.client("builder")
    prepare(api, SLURM, packages="dependencies: [apptainer=1.4.5, lmod]", name="apptainer")
    prepare(api, SLURM, packages="dependencies: [python=3.9, bash, coreutils]", name="inside")
    portal.login(IMAGE)
    wait_until(lambda: "true" in portal.login("condor_status -af HasSIF"), 120, "HTCondor to offer containers")
    assert "neither apptainer" in prepare(api, SLURM, "failed", kind="container", source="image.sif")["problem"]
    for cluster, modules in ((SLURM, "apptainer"), (HTCONDOR, "")):
        image = prepare(api, cluster, kind="container", source="image.sif", modules=modules)
        job = api.submit(cluster, COUNTING, environment=image["name"])
        api.wait(job, lambda job: job["checkpoint_epoch"])
        api.call("POST", f"jobs/{job}/interrupt")
        assert api.wait(job, "succeeded")["starts"] == 2
        facts = json.loads(api.model(job)["facts.json"])
        assert (facts["python"], len(facts["passes"]), len(set(facts["passes"]))) == ("3.9", 400, 2)
        assert facts["image"]
