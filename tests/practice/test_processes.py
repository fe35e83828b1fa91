import signal
import subprocess
import sys

import pytest

from gpuportal.practice import PracticeError
from gpuportal.practice.processes import Child, run_to_end, wait_until, wait_until_ready
from tests.practice.family import family, survivors

PARENT = """
import signal, sys
from pathlib import Path
from gpuportal.practice.processes import Child, wait_until
child = Child("a shell", ["sh", "-c", "sleep 600 & echo ready; wait"], Path(sys.argv[1]))
wait_until(child.output, 30, "the shell")
print(flush=True)
signal.pause()
"""


def test_stop_kills_a_group_that_ignores_sigterm(tmp_path):
    child = Child("a shell", ["sh", "-c", "trap '' TERM; sleep 600 & echo ready; wait"], tmp_path / "log")
    wait_until_ready(child, child.output, 30)
    group = family(child.pid)
    child.stop(grace=0.1)
    wait_until(lambda: not survivors(group), 10, "the group to end")
    assert (len(group), child.exit_code) == (2, -signal.SIGKILL)


def test_a_child_and_its_own_children_end_with_a_killed_parent(tmp_path):
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path / "log"], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        started = family(parent.pid)
        parent.kill()
    wait_until(lambda: not survivors(started), 20, "the children to end")
    assert len(started) >= 3


def test_a_server_that_exits_is_reported_with_its_own_last_words(tmp_path):
    (tmp_path / "log").write_text("from an earlier start\n")
    child = Child("the server", ["sh", "-c", "echo port taken; exit 3"], tmp_path / "log")
    with pytest.raises(PracticeError, match=r"the server: it exited with code 3\..*which ends:\nport taken$"):
        wait_until_ready(child, lambda: False, 30)


def test_a_server_that_never_gets_ready_is_stopped(tmp_path):
    child = Child("the server", ["sleep", "600"], tmp_path / "log")
    with pytest.raises(PracticeError, match="Gave up waiting for the server to start"):
        wait_until_ready(child, lambda: False, 0.1)
    assert not child.alive()


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(PracticeError, match=r"Could not start the server: .*absent"):
        Child("the server", [str(tmp_path / "absent")], tmp_path / "log")


def test_a_failed_step_gives_its_advice_and_its_output(tmp_path):
    with pytest.raises(PracticeError, match=r"the download\. Try later\. Its output ends:\nno route"):
        run_to_end("the download", ["sh", "-c", "echo no route; false"], tmp_path / "log", 30, "Try later.")
