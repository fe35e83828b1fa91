"""The working folder of a start, and what it held before the script first ran."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from . import checkpoints, datasets, names, workdir
from .folder import remove_tree

FOLDER = "folder"


class Workspace:
    def __init__(self, uploads: Path, folder: Path, linked: Sequence[datasets.Dataset]) -> None:
        self.folder = folder
        self.inputs: workdir.Listing = {}
        self.baseline: dict[str, os.stat_result] = {}
        self._uploads = uploads
        self._datasets = linked
        # A dataset counts as an upload, so that no origin and no checkpoint made without it can replace its link.
        self._fingerprints: dict[str, str | None] = {
            **{parent: FOLDER for dataset in linked for parent in names.parents(dataset.place)},
            **{dataset.place: f"dataset {dataset.key}" for dataset in linked},
        }
        self._is_ready = False

    def clear(self) -> None:
        self._is_ready = False
        remove_tree(self.folder)

    def copy_uploads(self) -> None:
        self.clear()
        self.inputs = workdir.create(self._uploads, self.folder)
        for dataset in self._datasets:
            datasets.link(dataset, self.folder)

    def mark_inputs(self) -> None:
        """Whatever differs from now on is the script's."""
        self.inputs, self.baseline = workdir.files(self.folder), workdir.entries(self.folder)
        self._is_ready = True

    def outputs(self) -> workdir.Listing:
        return workdir.changed(workdir.files(self.folder), self.inputs) if self._is_ready else {}

    def is_upload(self, name: str) -> bool:
        return name in self._fingerprints or os.path.lexists(self._uploads / name)

    def upload(self, name: str) -> str | None:
        """What the user uploaded under a name: a checksum, FOLDER or None."""
        if not self.is_upload(name):
            return None
        if name not in self._fingerprints:
            path = self._uploads / name
            self._fingerprints[name] = FOLDER if path.is_dir() else checkpoints.measure(path)["sha256"]
        return self._fingerprints[name]
