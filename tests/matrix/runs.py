"""Runs a script of the matrix plainly, under the real runner, and under the runner with kills."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests import programs
from tests.matrix.cases import BATCHES
from tests.matrix.kills import INTERVAL_SECONDS, SIGKILL, WARN_ALL, Kill
from tests.runner.harness import DEADLINE_SECONDS, HELD, QUIET_TENSORFLOW, Job, is_gone, wait_for

HERE = Path(__file__).parent
STEP = "\x1f"  # the pacer's mark
ONE_THREAD = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
ENVIRONMENT = {
    **QUIET_TENSORFLOW,
    **dict.fromkeys(ONE_THREAD, "1"),
    "TF_DETERMINISTIC_OPS": "1",
    "HF_HUB_OFFLINE": "1",
    "MPLBACKEND": "Agg",
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
}


@dataclass(frozen=True)
class Run:
    """What one start, or one plain run, came to."""

    checksums: dict[str, str] = field(default_factory=dict)
    steps: int = 0  # by the pacer's count
    error: str = ""
    resumed_at: int | None = None  # in steps, by the journal
    protection: dict | None = None  # its last such event
    kill: Kill | None = None


def run_plainly(case, root):
    for name in (case.entry, *case.siblings):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(case.folder / name, root / name)
    done = subprocess.run(
        ["bash" if _is_shell(case) else _python(case), case.entry],
        cwd=root,
        env={**os.environ, **ENVIRONMENT, "PYTHONPATH": str(HERE.parents[1])},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=DEADLINE_SECONDS,
    )
    (root / "output.txt").write_bytes(done.stdout)
    output = done.stdout.decode(errors="replace")
    return Run(_checksums(output), error=_last_line(output) if done.returncode else "")


def run_in_runner(case, root, seed, kills=(), patience=0):
    """One start for each kill, and one to finish. A SIGKILL waits up to `patience` seconds for the checkpoint due."""
    job = Job(
        root,
        case.folder / case.entry,
        entry=case.entry,
        files={name: case.folder / name for name in case.siblings},
        python=_python(case),
        interpreter="shell" if _is_shell(case) else "python",
        seed=seed,
    )
    environment = {**ENVIRONMENT, "PYTHONPATH": str(HERE / "pacer")}
    runs = []
    with contextlib.closing(job):
        for number, kill in enumerate(kills):
            job.change_spec(**kill.intervals(case))
            release = root / f"release-{number}"
            pace = {"hold": kill.hold, "linger": kill.linger, "seconds": 2 * INTERVAL_SECONDS, "release": str(release)}
            start = job.start(**environment, PACE=json.dumps(pace))
            _kill(case, start, kill, release, patience)
            runs.append(_read(case, start, kill))
            if runs[-1].error:
                return runs
        job.change_spec(checkpoint_epochs=case.checkpoint_epochs, checkpoint_minutes=None)
        return [*runs, _read(case, job.run(**environment), None)]


def _kill(case, start, kill, release, patience):
    wait_for(lambda: HELD in start.log or start.process.poll() is not None, f"step {kill.hold}")
    if start.process.poll() is not None:
        return
    if kill.how == SIGKILL:
        _await_checkpoint(case, start, kill, time.monotonic() + patience)
    runner = psutil.Process(start.process.pid)
    family = runner.children(recursive=True)
    try:
        if kill.how == SIGKILL:
            _signal([runner, *family], psutil.Process.kill)
        else:
            _signal([*family, runner] if kill.how == WARN_ALL else [runner], psutil.Process.terminate)
            release.touch()
        start.wait()
    finally:
        _signal(family, psutil.Process.kill)  # as a scheduler does once the grace time is over
    wait_for(lambda: all(is_gone(process.pid) for process in family), "the script's processes to end")


def _await_checkpoint(case, start, kill, deadline):
    """Uploads run beside training, and which checkpoint survives should not be left to that race."""
    while time.monotonic() < deadline:
        run = _read(case, start, kill)
        stored = max((_steps(case, event) for event in start.events("checkpoint")), default=0)
        if stored >= (run.resumed_at or 0) + kill.must_keep(case) or (run.protection or {}).get("level") == "none":
            return
        time.sleep(0.05)


def _signal(processes, send):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            send(process)


def _read(case, start, kill):
    log, result = start.log, start.result
    if result and (result["exit_code"] or result["error"]):
        error = result["error"] or _last_line(log)
    elif kill:
        error = "It finished in spite of the kill" if result else "" if HELD in log else "It ended before the kill"
    else:
        error = "" if result else f"The runner exited {start.status} with no result"
    return Run(
        checksums=_checksums(log),
        steps=log.count(STEP),
        error=error,
        resumed_at=max((_steps(case, event) for event in start.events("resumed")), default=None),
        protection=[None, *start.events("protection")][-1],
        kill=kill,
    )


def _steps(case, event):
    return event["position"] * case.epoch_steps + (event.get("step") or 0) * case.epoch_steps // BATCHES


def _checksums(output):
    return dict(re.findall(r"^checksum (\w+) ([0-9a-f]{16})", output, re.MULTILINE))


def _last_line(output):
    return output.strip().rpartition("\n")[2] or "It failed with no output"


def _is_shell(case):
    return case.entry.endswith(".sh")


def _python(case):
    return programs.old_tensorflow() if case.old_tensorflow else sys.executable
