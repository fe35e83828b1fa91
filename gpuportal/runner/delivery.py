"""After the script's end: store its model or its outputs, keep its other files, and write the result."""

from __future__ import annotations

import contextlib
import json
import traceback
from functools import partial
from pathlib import Path
from typing import Any

from . import archive, checkpoints, names, secrets, starts, workdir
from .context import Context
from .exits import FAILED, SUCCEEDED
from .listing import Lister
from .patterns import Patterns
from .spec import FORMAT
from .stop import RESULT, Interrupted
from .workspace import Workspace

EXTRAS_PATIENCE_SECONDS = 300  # files that the user did not ask for must not cost the job its result


class Delivery:
    def __init__(self, context: Context, workspace: Workspace, exit_code: int, ended: float, error: str | None) -> None:
        self._context = context
        self._workspace = workspace
        self._patterns = Patterns(context.spec.outputs)
        self._packed: set[str] = set()
        self._result: dict[str, Any] = {
            "format": FORMAT,
            "time": ended,
            "exit_code": exit_code,
            "error": error,
            "model": None,
            "outputs": None,
        }

    @property
    def is_success(self) -> bool:
        return self._result["exit_code"] == 0 and not self._result["error"]

    def store_archive(self) -> None:
        context, workspace = self._context, self._workspace
        with contextlib.suppress(OSError):
            workdir.discard_inputs(workspace.folder, workspace.inputs)  # the archive may need their room
        try:
            if self.is_success:
                self._store_model()
            else:
                self._store_outputs()
        except Interrupted:
            raise
        except Exception as error:
            context.stop.check()
            traceback.print_exc()
            self._packed = set()
            if self.is_success:
                self._result["error"] = f"The script finished, but {archive.NAME} could not be stored: {error}"
            else:
                context.journal.notice(f"The script's files could not be packed: {error}")

    def keep_unpacked(self) -> None:
        """HTCondor deletes its scratch folder, so what is not in the archive goes where it would be on Slurm."""
        context = self._context
        unpacked = sorted(self._workspace.outputs().keys() - self._packed)
        if context.is_shared or not unpacked:
            return
        made: set[str] = set()
        lost = [name for name in unpacked if not names.is_plain(name)]
        reason = "its name cannot be sent"
        pending = [name for name in reversed(unpacked) if names.is_plain(name)]
        while pending:
            name = pending.pop()
            try:
                context.stop.check()
                context.insist(partial(self._keep, name, made), patience=EXTRAS_PATIENCE_SECONDS)
            except OSError as error:
                lost, reason = [name, *lost], str(error)
            except Interrupted as error:
                lost, reason, pending = [name, *pending, *lost], str(error) or "the job was told to stop", []
        if lost:
            context.journal.notice(
                f"{len(lost)} of the files that are not in the archive could not be kept in the job folder, such as "
                f"{names.portable(lost[0])!r}: {reason}"
            )

    def write_result(self, lister: Lister) -> int:
        context = self._context
        if starts.has_result(context.folder, context.number + 1):
            context.stop.request(RESULT)
            raise Interrupted
        # A later start may have pruned what this one was resuming from. If the script is at fault, it fails there too.
        if not self.is_success and (context.stop.requested or context.is_superseded()):
            raise Interrupted
        with contextlib.suppress(OSError):
            context.insist(lambda: lister.finish(self._packed))
        for stream in (context.log, context.journal):
            stream.close(lambda: context.stop.requested)
        self._result.update(log_size=context.log.size, journal_size=context.journal.size)
        self._result["error"] = secrets.masked(self._result["error"])
        content = json.dumps(self._result).encode()
        context.insist(lambda: context.folder.publish(f"{context.path}/result.json", content))
        return SUCCEEDED if self.is_success else FAILED

    def _store_model(self) -> None:
        context, folder = self._context, self._workspace.folder
        own = archive.own_archive(self._workspace.outputs())
        if own:
            self._result["model"], self._packed = self._put(folder / own, archive.NAME), {own}
            return
        exported = {path.name: path for path in context.exchange.export.iterdir()}
        for name in [name for name in exported if self._patterns.refuses(name)]:
            if not (folder / name).exists():
                exported[name].rename(folder / name)  # so that it stays with the files that are not packed
            del exported[name]
        chosen = archive.members(folder, self._workspace.outputs(), self._patterns)
        self._result["model"], self._packed = self._pack({**exported, **chosen}, archive.NAME), set(chosen)
        if not exported and not chosen:
            reason = "no file in its working folder and no Keras model"
            if self._workspace.outputs():
                reason = "no file that the job's output patterns take"
            context.journal.notice(f"{archive.NAME} is empty: the script left {reason}.")

    def _store_outputs(self) -> None:
        chosen = archive.members(self._workspace.folder, self._workspace.outputs(), self._patterns)
        if chosen:
            self._result["outputs"], self._packed = self._pack(chosen, archive.OUTPUTS), set(chosen)

    def _pack(self, members: dict[str, Path], name: str) -> dict[str, Any]:
        packed = self._context.exchange.private / name
        self._context.insist(lambda: archive.pack(members, packed))
        return self._put(packed, name)

    def _put(self, source: Path, name: str) -> dict[str, Any]:
        checksum = checkpoints.measure(source)
        self._context.insist(lambda: self._put_whole(source, f"{self._context.path}/{name}"))
        return checksum

    def _keep(self, name: str, made: set[str]) -> None:
        target = f"work/{self._context.number:04d}/{name}"
        for parent in names.parents(target):
            if parent not in made:
                self._context.folder.make_folder(parent)
                made.add(parent)
        self._put_whole(self._workspace.folder / name, target)

    def _put_whole(self, source: Path, target: str) -> None:
        try:
            self._context.folder.put(source, target)
        except OSError:
            with contextlib.suppress(OSError):
                self._context.folder.remove(target)
            raise
