import re
import subprocess
import sys

import pytest

from tests.soak import judge
from tests.stack.harness import ROOT

pytestmark = pytest.mark.slow

# Left to the long run: those that take a minute, or that mostly repeat one of these.
SAMPLE = (
    *("vacate", "fast vacate", "hold and release", "chirp off", "preemption", "killed step", "lost node"),
    *("over its memory", "move to Slurm", "move to HTCondor", "corrected script", "cancel", "truncated checkpoint"),
    *("worker killed in a submit", "web killed", "Redis wiped", "SSH cut in a transfer", "schedd stopped"),
    *("portal's disk full", "cluster's disk full"),
)


def soak(folder, *options):
    """The figures of a soak that passed."""
    argv = [sys.executable, "-m", "tests.soak", "--seed=1", f"--under={folder}", *options]
    with (folder / "report").open("w") as report, subprocess.Popen(argv, cwd=ROOT, stdout=report, stderr=report) as run:
        try:
            run.wait()
        finally:
            run.terminate()  # after a timeout, so that it stops its portal
            print(text := (folder / "report").read_text())
    assert run.returncode == 0
    figures = {name: int(number) for name, number in re.findall(r"(?m)^(\w.*?)  +(\d+)", text)}
    assert [figures[count] for count in judge.COUNTS] == [0, 0, 0, 0]
    return figures


@pytest.mark.timeout(900)
def test_a_short_soak_loses_nothing(tmp_path):
    figures = soak(tmp_path, "--jobs=8", f"--faults={len(SAMPLE)}", f"--kinds={','.join(SAMPLE)}")
    assert [kind for kind in SAMPLE if not figures[kind]] == []
    assert figures["jobs hit by an aimed fault"] >= 8


@pytest.mark.full
@pytest.mark.timeout(2700)
def test_the_whole_soak_loses_nothing(tmp_path):
    figures = soak(tmp_path)
    assert figures["all"] >= 200
    assert figures["jobs hit by an aimed fault"] >= 40
