"""Compare runs of the scripts in scripts/."""

import os
import subprocess
import sys

from tests.runner.harness import HELD, QUIET_TENSORFLOW, SCRIPTS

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


def told(start, *phrases):
    """Check that each phrase is in one of the start's notices."""
    assert [phrase for phrase in phrases if not any(phrase in text for text in start.notices)] == [], start.story


def warn(job, text, times=1):
    """Start, and warn the runner once the script has printed a text."""
    start = job.start(hold_at=(text, times))
    start.wait_for_log(HELD)
    return start.stop()


def correct(job, code, script, *replacements):
    """Resume as the portal does after the user has changed the script."""
    for old, new in replacements:
        assert old in script
        script = script.replace(old, new)
    job.write_input(job.entry, script)
    job.change_spec(code=code, first_start=len(list((job.folder / "starts").iterdir())) + 1)
    return script
