"""Homes that earlier commits have stored. `python -m tests.upgrades.homes COMMIT` adds one to this folder.

They are committed, because a shallow clone or a source archive has no history to run.
"""

import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def command(code, place, *words, home="home"):
    """`gpuportal` from the tree `code`. `place` holds the portal's home, and is the home of its cluster's account."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GPUPORTAL_")}
    variables |= {"PYTHONPATH": str(code), "HOME": str(place), "GPUPORTAL_HOME": str(place / home)}
    variables |= {"GPUPORTAL_SECRET_KEY": "the key of the tests' old homes", "GPUPORTAL_HOSTS": "testserver"}
    argv = [sys.executable, "-m", "gpuportal.cli", *map(str, words)]
    ran = subprocess.run(argv, cwd=place, env=variables, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr[-4000:]
    return ran.stdout


def script(code, place, name, home="home"):
    run = f"import runpy; runpy.run_path({str(HERE / name)!r})"
    return command(code, place, "manage", "shell", "--verbosity=0", "-c", run, home=home)


def store(commit, place):
    with tempfile.TemporaryDirectory() as code:
        tree = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "-C", code], input=tree, check=True)
        script(code, place, "storing.py")


def unpack(commit, place):
    tar = lzma.decompress((HERE / f"{commit}.tar.xz").read_bytes())
    subprocess.run(["tar", "-x", "--no-same-owner", "-C", place], input=tar, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store(sys.argv[1], Path(folder))
        with tarfile.open(HERE / f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
            for name in ("home", "cluster", "stored.json"):
                archive.add(Path(folder, name), name)
