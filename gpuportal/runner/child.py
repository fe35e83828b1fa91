"""The script's process: started as `python script.py ARGS` or a shell would start it, with its output captured."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pkgutil
import select
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

from . import family, secrets
from .exchange import Exchange
from .exits import CHECKPOINTED, TERMINATED
from .spec import Spec
from .stop import POLL_SECONDS
from .streams import Stream
from .telemetry.sampler import Record, Sampler

DYING_SECONDS = 1.0
TAIL_BYTES = 16384


class Child:
    def __init__(
        self, spec: Spec, working_folder: Path, environment: dict[str, str], log: Stream, record: Record | None = None
    ) -> None:
        """`record` is given each sample, on another thread."""
        command = [*_command(spec, working_folder), *spec.arguments]
        family.adopt_orphans()
        # The guard leads the script's process group and kills it when its input closes, which happens however the
        # runner ends. Unlike a parent-death signal, that reaches the script's own children too.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=subprocess.PIPE, preexec_fn=_become_guard
        )
        group = self._guard.pid
        self._output, writing_end = os.pipe()
        try:
            self._process = subprocess.Popen(
                command,
                cwd=working_folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=writing_end,
                stderr=writing_end,
                preexec_fn=lambda: os.setpgid(0, group),
            )
        finally:
            os.close(writing_end)
        self.pid = self._process.pid
        self.tail = b""  # the end of its output
        self._is_shell = spec.interpreter == "shell"
        self._orphan_codes: list[int] = []
        self._catchers: set[int] = set()
        self._log = log
        self._filter = secrets.new_filter()
        self._closed = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._sampler = Sampler(spec.sample_seconds, group, record) if record and spec.sample_seconds else None

    def exit_code(self) -> int | None:
        """As a shell reports it: 128+N for signal N. None while the script runs."""
        code = self._process.poll()
        if code is None:
            self._orphan_codes.clear()
        self._guard.poll()
        self._orphan_codes += family.reap_orphans((self._process.pid, self._guard.pid))
        return 128 - code if code is not None and code < 0 else code

    def has_saved(self) -> bool:
        """Whether it exited 85, or the program did that its shell was running when SIGTERM killed the shell."""
        code = self.exit_code()
        return code == CHECKPOINTED or (code == TERMINATED and CHECKPOINTED in self._orphan_codes)

    def was_killed_from_outside(self) -> bool:
        """A lack of memory kills one process. Only something like a scheduler kills the guard with it."""
        return not self._closed and self._guard.poll() is not None

    def processes(self) -> list[family.Process]:
        found = [process for process in family.descendants() if process.pid != self._guard.pid]
        # Remembered, because a handler may begin by ignoring further signals.
        self._catchers = {each.pid for each in found if each.catches_sigterm or each.pid in self._catchers}
        return found

    def is_over(self) -> bool:
        """A script that ends by itself has finished its work, but a shell may leave a program at it."""
        code = self.exit_code()
        return code is not None and not ((self._is_shell or code == TERMINATED) and self.processes())

    def may_be_saving(self) -> bool:
        """For a script that has outlived SIGTERM."""
        return any(not process.ignores_sigterm or process.pid in self._catchers for process in self.processes())

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def close(self, patience: float) -> None:
        """Give what is left of the script's processes a moment to finish their output, then kill them."""
        if self._closed:
            return
        if self._sampler:
            self._sampler.close()
        self._reader.join(patience)
        self._signal(signal.SIGKILL)
        deadline = time.monotonic() + DYING_SECONDS
        while self.processes() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 5)
        self._closed = True
        self._reader.join()
        os.close(self._output)
        self._guard.communicate()

    def _signal(self, number: int) -> None:
        processes = self.processes()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, number)
        for process in processes:
            if process.group != self._guard.pid:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, number)

    def _read(self) -> None:
        self._read_to_end()
        self._keep(self._filter.end())

    def _read_to_end(self) -> None:
        while not self._closed:
            if self._log.wait_for_room(POLL_SECONDS) and select.select([self._output], [], [], POLL_SECONDS)[0]:
                data = os.read(self._output, 1 << 16)
                if not data:
                    return
                self._keep(self._filter.feed(data))
            else:
                self._keep(self._filter.pause())
        # A process that cannot be killed can hold the pipe open for ever, so take only what is in it now.
        (unread,) = struct.unpack("i", fcntl.ioctl(self._output, termios.FIONREAD, struct.pack("i", 0)))
        if unread:
            self._keep(self._filter.feed(os.read(self._output, unread)))

    def _keep(self, data: bytes) -> None:
        if data:
            self.tail = (self.tail + data)[-TAIL_BYTES:]
            self._log.write(data)


def _become_guard() -> None:
    os.setpgid(0, 0)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)


def _command(spec: Spec, working_folder: Path) -> list[str]:
    if spec.command:
        return list(spec.command)
    if spec.interpreter != "shell":
        # Python gives these three a meaning even after `--`.
        return [sys.executable, "--", f"./{spec.entry}" if spec.entry in ("-", "-c", "-m") else spec.entry]
    # Read here and not by the kernel, since the disk may forbid running files.
    with (working_folder / spec.entry).open("rb") as script:
        first = script.readline(4096)
    interpreter = first[2:].strip().split(None, 1) if first.startswith(b"#!") else []
    return [*map(os.fsdecode, interpreter or [b"bash"]), f"./{spec.entry}"]


def _python_commands(folder: Path, site: Path) -> Path:
    """Scripts and not links, because Python finds its virtual environment by the path that it was called by."""
    folder.mkdir(exist_ok=True)
    # The shell script may have replaced PYTHONPATH. The seed is gone in what a followed Python starts.
    command = (
        "#!/bin/sh\n"
        f'[ -z "$GPUPORTAL_SEED" ] || export PYTHONPATH={shlex.quote(str(site))}"${{PYTHONPATH:+:$PYTHONPATH}}"\n'
        f'exec {shlex.quote(sys.executable)} "$@"\n'
    )
    for name in ("python", "python3"):
        (folder / name).write_bytes(os.fsencode(command))
        (folder / name).chmod(0o755)
    return folder


def environment(spec: Spec, working_folder: Path, exchange: Exchange) -> dict[str, str]:
    """Python imports `sitecustomize` before the script, which then needs no wrapper and sees none."""
    site = exchange.site
    site.mkdir(exist_ok=True)
    (site / "sitecustomize.py").write_bytes(pkgutil.get_data(__package__, "hook/sitecustomize.py") or b"")
    (site / "public").mkdir(exist_ok=True)
    (site / "public/gpuportal.py").write_bytes(pkgutil.get_data(__package__, "public.py") or b"")
    # A copy, because the hook imports from it for hours and the job folder's may be replaced meanwhile.
    shutil.copyfile(Path(__file__).parents[1], site / "runner.pyz")

    variables = {**os.environ, **dict(spec.variables), **secrets.variables(spec)}
    if spec.commit:
        variables["GPUPORTAL_COMMIT"] = spec.commit
    if spec.memory_budget is not None:
        variables["GPUPORTAL_HAS_MEMORY_BUDGET"] = "1"  # the amount is in the plan, which the hook reads later
    search_path = [str(site), variables["PYTHONPATH"]] if variables.get("PYTHONPATH") else [str(site)]
    variables.update(
        PYTHONPATH=os.pathsep.join(search_path),
        PYTHONUNBUFFERED="1",
        MPLBACKEND="Agg",
        PWD=str(working_folder),
    )
    if spec.interpreter == "shell":
        commands = _python_commands(exchange.private / "bin", site)
        # Last come the Python's own programs, such as torchrun, in case its environment is not activated.
        path = [str(commands), *os.get_exec_path(variables), str(Path(sys.executable).parent)]
        variables["PATH"] = os.pathsep.join(path)
    # Otherwise `list(set(labels))` would number the classes differently after a resume.
    variables.setdefault("PYTHONHASHSEED", str(spec.seed))
    return variables
