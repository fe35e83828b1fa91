import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpuportal.schedulers import flags, launcher
from gpuportal.schedulers.registry import SCHEDULERS
from gpuportal.schedulers.values import Request

GOLDEN = Path(__file__).parent / "golden"
PLAIN = Request("00c0ffee", "gpuportal/7", gpus=0, cpus=1, memory_mb=2048, disk_mb=0, minutes=None)
FULL = replace(
    PLAIN,
    **{"gpus": 2, "cpus": 8, "disk_mb": 20480, "minutes": 1505, "partitions": ("normal", "preempt")},
    flags={"+WantGPULab": True, "+GPUJobLength": "short", "+Weight": 3, "want_ospool": False},
)


@pytest.mark.parametrize("scheduler", SCHEDULERS.values())
@pytest.mark.parametrize(("name", "submission"), [("plain", PLAIN), ("full", FULL)])
def test_submit_files_match_the_golden_ones(scheduler, name, submission):
    assert scheduler.submit_file(submission) == (GOLDEN / f"{name}-{scheduler.submit_name}").read_text()


@pytest.mark.parametrize("scheduler", SCHEDULERS.values())
@pytest.mark.parametrize(
    "change",
    [
        *({"token": "ab\n"}, {"token": "AB"}, {"folder": "a%j"}, {"partitions": ("a,b",)}, {"flags": {"queue": 9}}),
        *({"gpus": "1\nqueue"}, {"gpus": -1}, {"cpus": 0}, {"minutes": 0}, {"memory_mb": 1.5}, {"python": "a\nb"}),
    ],
    ids=ascii,
)
def test_an_unchecked_value_never_reaches_a_submit_file(scheduler, change):
    with pytest.raises(ValueError):
        scheduler.submit_file(replace(PLAIN, **change))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"WantFlocking": True}, r'Write "\+WantFlocking"'),
        ({"+A\n": True}, "not the name of a flag"),
        ({"+gpuportaltoken": "ab"}, "sets"),
        ({"want_io_proxy": False}, "sets"),
        (["+A"], "names with their values"),
        *[({"+A": value}, "must be") for value in ("a\n", "$(HOME)", 'a"', "a\\", 1.5, None, ["a"])],
    ],
)
def test_a_bad_flag_is_refused_with_what_to_do(bad, message):
    with pytest.raises(ValueError, match=message):
        flags.check_flags(bad)


@pytest.mark.parametrize("path", ["", "/", ".", "a/../b", "~/jobs", "$HOME/jobs", "-rf", "a b", "a,b", "a\n", "é"])
def test_a_folder_that_a_shell_or_a_scheduler_could_misread_is_refused(path):
    with pytest.raises(ValueError, match="folder"):
        flags.check_folder(path)


def launch(home, **changes):
    (home / "launch.sh").write_text(launcher.script(replace(PLAIN, **changes), "chirp"))
    return subprocess.run(["bash", "launch.sh"], cwd=home, capture_output=True, text=True, timeout=10)


def test_the_launcher_becomes_the_runner_in_the_job_folder(home):
    (home / "my python").write_text('#!/bin/sh\necho "$PWD" "$@"\nexit 75\n')
    (home / "my python").chmod(0o755)
    (home / "profile").write_text("false\nactivate() { false; cd /; }\n")

    done = launch(home, python="~/my python", setup="source profile\nactivate\n[ -f absent ] && source absent")

    assert (done.returncode, done.stdout) == (75, f"{home} gpuportal-runner.pyz spec.json\n")


def test_the_launcher_stops_at_a_failed_line_and_leaves_htcondor_its_output(home):
    done = launch(home, python="echo", setup="activate() { return 4; }\nactivate tf\ntrue")

    assert done.returncode == 70
    assert "exit status 4" in done.stdout
    assert (home / "outbox").is_dir()
