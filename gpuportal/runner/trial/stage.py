"""A private job folder for the trial's two starts, so that their checkpoint and results never count as the job's."""

from __future__ import annotations

import json
from pathlib import Path

from ..folder import remove_tree

SPEC = "spec.json"
_OWN = ("starts", "checkpoints", "incoming", "keep", "requests", "replies", "work")


class Stage:
    def __init__(self, here: Path, number: int) -> None:
        self.root = here / "work" / f"{number:04d}.runner"
        self._here = here

    def prepare(self, start: int) -> None:
        """Whatever else came with the job, such as its inputs and its origin, is found where a start expects it."""
        for name in _OWN:
            (self.root / name).mkdir(parents=True, exist_ok=True)
        for path in self._here.iterdir():
            link = self.root / path.name
            if path.name not in (*_OWN, SPEC) and not link.is_symlink():
                link.symlink_to(path)
        spec = json.loads((self._here / SPEC).read_bytes())
        # With `first_start`, the second start runs even if the script has finished in the first.
        spec.update(trial=None, access="shared", first_start=start, most_idle_starts=None)
        spec["sample_seconds"] = None  # the trial would take nvidia-smi for a script that has opened a GPU
        for dataset in spec.get("datasets") or ():  # one may lie beside the job folder, where no link leads
            dataset["paths"] = [str(self._here / Path(path).expanduser()) for path in dataset["paths"]]
        (self.root / SPEC).write_bytes(json.dumps(spec).encode())

    def clear_work(self) -> None:
        """The next start of a real job may be on another node."""
        remove_tree(self.root / "work")

    def remove(self) -> None:
        remove_tree(self.root)
