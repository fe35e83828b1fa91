"""Child processes that never outlive their parent."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gpuportal.practice import PracticeError

# The second read returns when the parent's end of the pipe closes, however the parent died. The kernel's parent-death
# signal would not do: it reaches one process rather than its group, and fires when the starting *thread* ends.
_GUARD = """
read -r group || exit
read -r _
kill -s TERM -- "-$group" || exit
tenths=150
while [ "$((tenths -= 1))" -gt 0 ]; do
    sleep 0.1
    kill -s 0 -- "-$group" || exit
done
kill -s KILL -- "-$group"
"""


class Child:
    """A running program in a session of its own, so that a terminal's Ctrl-C reaches only the parent.

    If the parent dies first, the child's process group gets SIGTERM at once and SIGKILL 15 seconds later.
    `env` is the child's whole environment; without it the child inherits the parent's.
    """

    def __init__(self, name: str, argv: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.log = log
        self._lock = threading.RLock()
        self._cleared = False
        lifeline, self._lifeline = os.pipe()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, f"guard of {name}"],
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            start_new_session=True,
        )
        os.close(lifeline)
        try:
            log.parent.mkdir(parents=True, exist_ok=True)
            with log.open("ab") as output:
                self._log_offset = output.tell()
                self._process = subprocess.Popen(
                    argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, start_new_session=True
                )
        except OSError as error:
            self._dismiss_guard()
            raise PracticeError(f"Could not start {name}: {error}. Check that path and its permissions.") from error
        self.pid = self._process.pid
        os.write(self._lifeline, b"%d\n" % self.pid)

    def alive(self) -> bool:
        if self._process.poll() is None:
            return True
        # Once the group is empty its id can go to a stranger, so it must not be left for a later stop() to signal.
        self._clear()
        return False

    @property
    def exit_code(self) -> int | None:
        """None while it runs, and -N after signal N."""
        return None if self.alive() else self._process.returncode

    def output(self) -> str:
        """The end of what this child, and no earlier one, wrote to the log."""
        with self.log.open("rb") as log:
            log.seek(max(self._log_offset, log.seek(0, os.SEEK_END) - 4000))
            return log.read(4000).decode(errors="replace").strip()

    def stop(self, grace: float = 10) -> None:
        """Send SIGTERM to the group, then SIGKILL once the child has ended or `grace` seconds have passed."""
        try:
            if self.alive():
                self._signal(signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(grace)
        finally:
            self._clear()

    def _clear(self) -> None:
        with self._lock:
            if not self._cleared:
                self._signal(signal.SIGKILL)
                self._cleared = True
                self._process.wait()
                self._dismiss_guard()

    def _signal(self, number: int) -> None:
        # macOS answers EPERM for a group that holds only zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _dismiss_guard(self) -> None:
        self._guard.kill()
        self._guard.wait()
        os.close(self._lifeline)


def wait_until(condition: Callable[[], object], seconds: float, what: str) -> None:
    """Poll until `condition()` is true. `what` completes the sentence "Gave up waiting for ..."."""
    deadline = time.monotonic() + seconds
    pause = 0.01
    while not condition():
        if time.monotonic() > deadline:
            raise PracticeError(f"Gave up waiting for {what} after {seconds:g} s.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def wait_until_ready(child: Child, ready: Callable[[], object], seconds: float) -> None:
    """Wait for a server. If it ends or takes too long, stop it and raise with its last words."""
    try:
        wait_until(lambda: not child.alive() or ready(), seconds, f"{child.name} to start")
        if not child.alive():
            raise PracticeError(f"Could not start {child.name}: it exited with code {child.exit_code}.")
    except PracticeError as error:
        child.stop()
        raise PracticeError(f"{error} See {child.log}, which ends:\n{child.output()}") from None
    except BaseException:
        child.stop()
        raise


def run_to_end(name: str, argv: Sequence[str], log: Path, seconds: float, advice: str) -> None:
    """Run one step of an installation, which ends with its parent as every child does."""
    child = Child(name, argv, log)
    try:
        wait_until(lambda: not child.alive(), seconds, name)
        if child.exit_code != 0:
            raise PracticeError(f"Could not finish {name}.")
    except PracticeError as error:
        raise PracticeError(f"{error} {advice} Its output ends:\n{child.output()}") from None
    finally:
        child.stop(grace=1)
