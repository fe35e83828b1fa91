"""scripts/setup and scripts/start, run in a small project of the same shape as this one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"
PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "gpuportal"
version = "0"
optional-dependencies = { practice = ["six"], dev = [], postgres = ["iniconfig"] }
scripts = { gpuportal = "gpuportal:main" }
"""
PROGRAM = """
import os, sys, six

def main():
    print(six.__version__, os.getcwd(), *sys.argv[1:])
"""


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "my checkout"
    (root / "gpuportal").mkdir(parents=True)
    shutil.copytree(SCRIPTS, root / "scripts")
    (root / "pyproject.toml").write_text(PYPROJECT)
    (root / "constraints.txt").write_text("six==1.16.0\n")
    (root / "gpuportal" / "__init__.py").write_text(PROGRAM)
    return root


def run(checkout, script, *arguments, python=sys.executable, status=0):
    done = subprocess.run(
        [checkout / "scripts" / script, *arguments],
        cwd=checkout.parent,
        env={**os.environ, "PYTHON": str(python)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.slow
@pytest.mark.full
def test_it_installs_once_and_again_when_a_pin_changes(checkout):
    assert "Installing gpuportal[dev,practice]" in run(checkout, "setup", "practice,dev").stderr
    assert [run(checkout, "setup", *extras).stderr for extras in (["dev,practice"], ["dev"], [])] == ["", "", ""]
    started = run(checkout, "start", "--port", "8123")
    assert (started.stdout, started.stderr) == (f"1.16.0 {checkout.parent} start --port 8123\n", "")

    refusal = run(checkout, "setup", "practise", status=1).stderr
    assert refusal == "There is no extra called practise. Choose from: dev, postgres, practice.\n"

    (checkout / "constraints.txt").write_text("six==1.17.0\n")
    assert run(checkout, "start").stdout.startswith("1.17.0 ")


@pytest.mark.full
def test_it_recovers_from_a_failure_adds_extras_and_follows_a_moved_checkout(checkout):
    (checkout / "constraints.txt").write_text("six<0\n")
    assert "Could not install gpuportal" in run(checkout, "start", status=1).stderr
    (checkout / "constraints.txt").write_text("six==1.16.0\n")
    assert run(checkout, "start").stdout.startswith("1.16.0 ")

    assert "Installing gpuportal[postgres,practice]" in run(checkout, "setup", "postgres").stderr
    assert run(checkout.rename(checkout.with_name("moved")), "start").stdout.startswith("1.16.0 ")


def test_it_refuses_an_old_python(checkout, tmp_path):
    old = tmp_path / "python"
    old.write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 9, 2)\n"
        "print('Python 3.9.2') if sys.argv[1] == '-V' else exec(sys.argv[2])\n"
    )
    old.chmod(0o755)
    refusal = run(checkout, "start", python=old, status=1).stderr
    assert f"needs Python 3.11 or later, and {old} is Python 3.9.2" in refusal
    assert not (checkout / ".venv").exists()


def test_it_says_when_there_is_no_python(checkout):
    assert "no-such-python was not found" in run(checkout, "setup", python="no-such-python", status=1).stderr
