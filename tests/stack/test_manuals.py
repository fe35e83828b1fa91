"""The shell blocks of the three manuals, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.harness import ROOT, unpack

pytestmark = pytest.mark.slow

TRAIN = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--lr", type=float, default=0.5)
options = parser.parse_args()
for epoch in range(1, options.epochs + 1):
    print(f"Epoch {epoch}/{options.epochs} - loss: {1 / epoch:.4f} - val_accuracy: {1 - options.lr:.4f}")
open("weights", "w").write(str(options.lr))
"""


def follow(manual, folder, environment, typed=""):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / manual).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = {"cwd": folder, "env": {**environment, "PATH": path}, "input": typed, "capture_output": True}
    done = subprocess.run(["bash", "-euxo", "pipefail", "-c", "".join(blocks)], text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_users_manual(portal, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GPUPORTAL_")}
    variables |= {"XDG_CONFIG_HOME": str(tmp_path), "PORTAL": portal.url}

    said = follow("users.md", tmp_path, variables, typed=portal.client("reader", "--staff").token)

    assert "Epoch 3/3" in said
    assert unpack((tmp_path / "model.tar.gz").read_bytes()) == {"weights": b"0.5"}
    assert unpack((tmp_path / "best.tar.gz").read_bytes()) == {"weights": b"0.01"}


def test_the_administrators_manual(portal, tmp_path):
    said = follow("administration.md", tmp_path, {**portal.environment, "PORTAL": portal.url})

    assert re.match(rf"{portal.url}/sign-in/\w+\nok\n", said)
    assert (tmp_path / "restored" / "secret-key").read_text() == (portal.home / "secret-key").read_text()


def test_the_contributors_manual(tmp_path):
    said = follow("contributors.md", ROOT, {**os.environ, "GPUPORTAL_HOME": str(tmp_path)})

    assert len(re.findall(r"\d+ passed", said)) == 2
    assert "No changes detected" in said
