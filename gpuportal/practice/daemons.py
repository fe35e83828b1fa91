"""The supervisor's hold on its daemons."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from gpuportal.practice.plan import Plan
from gpuportal.practice.processes import Child, wait_until_ready


class Daemons:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._commands: dict[str, list[str]] = {}
        self._children: dict[str, Child] = {}

    def start(self, name: str, *argv: str | Path) -> None:
        self._commands[name] = list(map(str, argv))
        log = self._plan.logs / f"{name}.log"
        self._children[name] = Child(name, self._commands[name], log, self._plan.environment())

    def wait(self, name: str, ready: Callable[[], object]) -> None:
        wait_until_ready(self._children[name], ready, 60)

    def output(self, name: str) -> str:
        return self._children[name].output()

    def pid(self, name: str) -> int | None:
        child = self._children.get(name)
        return child.pid if child and child.alive() else None

    def revive(self) -> None:
        """Start again whatever has died, as an init system would."""
        for name, child in list(self._children.items()):
            if not child.alive():
                print(f"{name} exited with code {child.exit_code}; starting it again", flush=True)
                self.start(name, *self._commands[name])

    def stop(self, name: str, grace: float = 2) -> None:
        if child := self._children.pop(name, None):
            child.stop(grace)

    def ask(self, *argv: str, seconds: float = 5) -> list[str] | None:
        """The lines that a scheduler's command prints, or None if it fails."""
        try:
            done = subprocess.run(
                argv, env=self._plan.environment(), capture_output=True, text=True, errors="replace", timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return None
        return done.stdout.splitlines() if done.returncode == 0 else None
