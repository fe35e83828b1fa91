"""The first process in the sandbox. It starts the daemons, keeps them running, and evicts all jobs on SIGTERM."""

import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpuportal.practice import PracticeError, htcondor, slurm, sshd
from gpuportal.practice.daemons import Daemons
from gpuportal.practice.plan import Plan

READY = "The practice clusters are ready."
_PR_SET_CHILD_SUBREAPER = 36


def pack(archive: Path) -> None:
    """Write this package as a zipapp, since the sandbox must not see the checkout that it comes from."""
    with zipfile.ZipFile(archive, "w") as app:
        app.writestr("__main__.py", f"from {__name__} import main\nmain()\n")
        app.writestr("gpuportal/__init__.py", "")
        for source in Path(__file__).parent.glob("*.py"):
            app.writestr(f"gpuportal/practice/{source.name}", source.read_bytes())


def main() -> None:
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    plan = Plan.from_json(Path(sys.argv[0]).with_name("plan.json").read_text())
    # Jobs start sessions of their own. Adopting orphans is the only way to find them all where there is no sandbox.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    daemons = Daemons(plan)
    with (plan.etc / "running.lock").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            _start(plan, daemons)
            print(READY, flush=True)
            ticks = 0
            while not signals:
                time.sleep(0.1)
                if (ticks := ticks + 1) % 20 == 0:
                    daemons.revive()
                    _reap_orphans()
        except PracticeError as error:
            sys.exit(str(error))
        finally:
            try:
                _stop(daemons)
            finally:
                _kill_descendants()


def _start(plan: Plan, daemons: Daemons) -> None:
    for folder in (plan.logs, plan.home, plan.jobs):
        folder.mkdir(exist_ok=True)
    os.chdir(plan.home)
    for leftover in plan.scratch.iterdir():
        if leftover.is_dir() and not leftover.is_symlink():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink()
    with ThreadPoolExecutor() as threads:
        for started in [threads.submit(service.start, plan, daemons) for service in (htcondor, slurm, sshd)]:
            started.result()


def _stop(daemons: Daemons) -> None:
    daemons.stop("sshd")
    with ThreadPoolExecutor() as threads:
        for stopped in [threads.submit(service.stop, daemons) for service in (htcondor, slurm)]:
            stopped.result()


def _reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _kill_descendants() -> None:
    """Each round's grandchildren are adopted, and so become the next round's children."""
    while children := _children():
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        # The parent's id is the second field after the name, which may itself hold spaces and brackets.
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found
