"""The zipapp, on the oldest Python that it supports."""

import io
import subprocess
import zipfile

import pytest

from gpuportal.runner import bundle
from tests.runner.chirp_proxy import ChirpProxy

COMPILE_ALL = """
import sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
print(len([compile(archive.read(name), name, "exec") for name in archive.namelist() if name.endswith(".py")]))
"""


def test_the_bundle_is_reproducible_and_has_one_private_name():
    assert bundle.build() == bundle.build.__wrapped__()
    names = zipfile.ZipFile(io.BytesIO(bundle.build())).namelist()
    assert {name.partition("/")[0] for name in names} == {"__main__.py", "__main__.pyc", "_gpuportal_runner"}
    assert "_gpuportal_runner/htchirp.LICENSE" in names


@pytest.mark.slow
def test_python_37_compiles_every_module(python37, tmp_path):
    (tmp_path / "runner.pyz").write_bytes(bundle.build())
    assert int(subprocess.check_output([python37, "-c", COMPILE_ALL, tmp_path / "runner.pyz"])) > 20


@pytest.mark.slow
def test_python_37_is_evicted_and_then_succeeds_through_chirp(make_job, python37):
    script = "import sys; print(sys.version_info[:2], sys.argv); open('é.txt', 'w').write('out')"
    job = make_job(script, entry="my é.py", arguments=["ü"], python=python37, access="chirp")
    proxy = ChirpProxy(job.folder)
    try:
        first = job.start(cwd=proxy.announce(job.scratch()), hold_at=("(3, 7)", 1))
        first.wait_for_log("(3, 7)")
        assert (first.stop().status, first.result) == (75, None)
        second = job.run(cwd=proxy.announce(job.scratch()), LC_ALL="C")
    finally:
        proxy.close()
    assert second.log == "(3, 7) ['my é.py', 'ü']\n"
    assert second.model_files() == {"é.txt": b"out"}
    assert second.events("start")[0]["python"] == "3.7.12"
