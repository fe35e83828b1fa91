"""A real portal, and its login node as a person reaches it with OpenSSH."""

import contextlib
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from gpuportal.practice import tools
from tests.stack.harness import Portal

T = TypeVar("T")
LOGIN = "practice@127.0.0.1"
SHARED = "/practice/data"  # as jobs see `portal.data`


@contextlib.contextmanager
def started(folder: Path) -> Iterator[Portal]:
    portal = Portal(folder)
    try:
        yield portal.start()
    finally:
        portal.stop()


def until(condition: Callable[[], T | None], pause: float, seconds: float = 180) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing came of {condition.__qualname__} in {seconds} s.")
        time.sleep(pause)
    return value


def ssh(portal: Portal, command: str) -> str:
    return _openssh(portal, "ssh", LOGIN, command)


def scp(portal: Portal, *paths: str | Path) -> None:
    _openssh(portal, "scp", "-S", tools.cluster_tools().access / "bin/ssh", *paths)


def _openssh(portal: Portal, program: str, *words: str | Path) -> str:
    state = portal.home / "practice"
    port = json.loads((state / "ports.json").read_text())["ssh"]
    options = (f"-oPort={port}", f"-oUserKnownHostsFile={state}/known_hosts", "-oStrictHostKeyChecking=accept-new")
    client = tools.cluster_tools().access / "bin" / program
    command = [client, "-q", "-F", "none", "-i", state / "client_key", *options, *words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
