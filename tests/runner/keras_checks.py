"""Compare runs of the scripts in scripts/."""

import os
import subprocess
import sys

from tests.runner.harness import QUIET_TENSORFLOW, SCRIPTS

LOAD = """
import sys
from shared import x
from tensorflow import keras
print("PREDICTS", keras.models.load_model(sys.argv[1])(x[:2]).numpy().tolist())
"""


def lines(log, word):
    return [line for line in log.splitlines() if line.startswith(word)]


def predictions(saved_model, folder, python=sys.executable):
    """Load a model in a process that knows nothing of the runner or the script."""
    (folder / "model.keras").write_bytes(saved_model)
    command = [python, "-B", "-c", LOAD, folder / "model.keras"]
    loaded = subprocess.run(
        command, cwd=SCRIPTS, env={**os.environ, **QUIET_TENSORFLOW}, capture_output=True, text=True
    )
    assert loaded.returncode == 0, loaded.stderr
    return lines(loaded.stdout, "PREDICTS")
