"""The script's process: started as `python script.py ARGS` would be, with its output captured."""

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
from pathlib import Path

from .spec import Spec
from .streams import Stream

POLL_SECONDS = 0.05


class Child:
    def __init__(self, spec: Spec, working_folder: Path, exchange: Path, log: Stream) -> None:
        # The guard leads the script's process group and kills it when its input closes, which happens however the
        # runner ends. Unlike a parent-death signal, that reaches the script's own children too.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=subprocess.PIPE, preexec_fn=_become_guard
        )
        group = self._guard.pid
        self._output, writing_end = os.pipe()
        try:
            self._process = subprocess.Popen(
                [*_command(spec, working_folder), *spec.arguments],
                cwd=working_folder,
                env=_environment(spec, working_folder, exchange),
                stdin=subprocess.DEVNULL,
                stdout=writing_end,
                stderr=writing_end,
                preexec_fn=lambda: os.setpgid(0, group),
            )
        finally:
            os.close(writing_end)
        self._log = log
        self._closed = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def exit_code(self) -> int | None:
        """As a shell reports it: 128+N for signal N. None while the script runs."""
        code = self._process.poll()
        return 128 - code if code is not None and code < 0 else code

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def close(self, patience: float) -> None:
        """Give what is left of the script's processes a moment to finish their output, then kill them."""
        if self._closed:
            return
        self._reader.join(patience)
        self._signal(signal.SIGKILL)
        self._closed = True
        self._reader.join()
        self._guard.wait()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, number)
        if self._process.poll() is None and os.getpgid(self._process.pid) != self._guard.pid:
            self._process.send_signal(number)  # the script has left the group

    def _read(self) -> None:
        while not self._closed:
            if self._log.wait_for_room(POLL_SECONDS) and select.select([self._output], [], [], POLL_SECONDS)[0]:
                data = os.read(self._output, 1 << 16)
                if not data:
                    return
                self._log.write(data)
        # A daemon that left the group can hold the pipe open for ever, so take only what is in it now.
        (unread,) = struct.unpack("i", fcntl.ioctl(self._output, termios.FIONREAD, struct.pack("i", 0)))
        if unread:
            self._log.write(os.read(self._output, unread))


def _become_guard() -> None:
    os.setpgid(0, 0)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)


def _command(spec: Spec, working_folder: Path) -> list[str]:
    if spec.interpreter != "shell":
        # Python gives these three a meaning even after `--`.
        return [sys.executable, "--", f"./{spec.entry}" if spec.entry in ("-", "-c", "-m") else spec.entry]
    # Read here and not by the kernel, since an upload has no execute bit.
    with (working_folder / spec.entry).open("rb") as script:
        first = script.readline(4096)
    interpreter = first[2:].strip().split(None, 1) if first.startswith(b"#!") else []
    return [*map(os.fsdecode, interpreter or [b"bash"]), f"./{spec.entry}"]


def _python_commands(folder: Path) -> Path:
    """Scripts and not links, because Python finds its virtual environment by the path that it was called by."""
    folder.mkdir(exist_ok=True)
    for name in ("python", "python3"):
        (folder / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'))
        (folder / name).chmod(0o755)
    return folder


def _environment(spec: Spec, working_folder: Path, exchange: Path) -> dict[str, str]:
    """Python imports `sitecustomize` before the script, which then needs no wrapper and sees none."""
    site = exchange / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_bytes(pkgutil.get_data(__package__, "hook/sitecustomize.py") or b"")
    # A copy, because the hook imports from it for hours and the job folder's may be replaced meanwhile.
    shutil.copyfile(Path(__file__).parents[1], site / "runner.pyz")

    environment = dict(os.environ)
    search_path = [str(site), environment["PYTHONPATH"]] if environment.get("PYTHONPATH") else [str(site)]
    environment.update(
        PYTHONPATH=os.pathsep.join(search_path),
        PYTHONUNBUFFERED="1",
        MPLBACKEND="Agg",
        PWD=str(working_folder),
        GPUPORTAL_SEED=str(spec.seed),
    )
    if spec.interpreter == "shell":
        commands = _python_commands(exchange / "bin")
        environment["PATH"] = os.pathsep.join([str(commands), *os.get_exec_path()])
    # Otherwise `list(set(labels))` would number the classes differently after a resume.
    environment.setdefault("PYTHONHASHSEED", str(spec.seed))
    return environment
