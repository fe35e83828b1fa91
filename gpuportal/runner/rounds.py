"""Where the script begins: from its uploads, from a checkpoint, or from its own files after an exit 85."""

from __future__ import annotations

from pathlib import Path

from . import checkpoints, origin, own_files
from .checkpoints import Checkpoint
from .context import Context
from .exchange import Plan
from .own_files import Progress
from .pruning import Pruner
from .uploads import Staged, Uploader
from .workspace import Workspace

LARGEST_COPY_BYTES = 256 << 20  # on HTCondor a copy counts against the job's disk, so more is uploaded in place


class Rounds:
    def __init__(self, context: Context, workspace: Workspace, uploader: Uploader, pruner: Pruner) -> None:
        self.number = 0
        self.position = 0
        self.resume: list[Path] = []  # this round's fit checkpoints
        self.progress = Progress()
        self.origin: dict[str, str] | None = None
        self._base: list[str] = []
        self._context = context
        self._workspace = workspace
        self._uploader = uploader
        self._pruner = pruner

    @property
    def seed(self) -> int:
        """The same in every start. Another in each round, or a random search would try the same point in all."""
        return (self._context.spec.seed + 0x85EBCA6B * self.number) % 2**32

    def restore(self) -> None:
        """Make the working folder afresh, for the newest sound checkpoint."""
        context = self._context
        chain = self._choose()
        chosen = [Checkpoint.read(path) for path in chain]
        base = chain[0] if chosen and chosen[0].kind == checkpoints.FILES else None
        corrected = context.insist(lambda: self._fill(base))
        self.number = chosen[-1].round if chosen else 0
        self.position, self._base = (chosen[0].position, [base.name]) if base else (0, [])
        self.resume = chain[1:] if base else chain
        progress = Progress.read(base) if base else Progress()
        self.progress = progress if context.continued else Progress(progress.digest)
        self._pruner.begin([path.name for path in chain])
        if context.continued:
            return
        if corrected:
            context.journal.notice(
                f"{', '.join(corrected[:5])}: the new upload is used, and not the script's version in the checkpoint."
            )
        if base and not self.resume:
            context.journal.record("resumed", **chosen[0].event_fields())

    def write_plan(self) -> None:
        context = self._context
        context.exchange.reset()
        plan = Plan(
            start=context.number,
            working_folder=str(context.working_folder),
            inputs=self._workspace.inputs,
            checkpoint_epochs=context.spec.checkpoint_epochs,
            checkpoint_minutes=context.spec.checkpoint_minutes,
            resume=[str(path) for path in self.resume],
            round=self.number,
            position=self.position,
            base=self._base,
            code=context.spec.code,
            origin=self.origin,
            restarts=not context.folder.durable,
            identity=f"{context.spec.identity} {context.spec.seed}",
            sample_seconds=context.spec.sample_seconds,
            memory_budget=context.spec.memory_budget,
        )
        context.exchange.write_plan(plan)

    def advance(self, position: int, only_if_changed: bool = False) -> bool:
        """Stage the script's files as the next round's checkpoint. Return whether its upload must end before that."""
        context, workspace = self._context, self._workspace
        changes = own_files.changes(workspace)
        progress = self.progress.after(workspace, changes)
        if only_if_changed and progress.idle_rounds:
            return False
        size = sum(change.get("size", 0) for change in changes)
        in_place = not context.folder.durable or (not context.is_shared and size > LARGEST_COPY_BYTES)
        folder = context.outgoing / checkpoints.folder_name(position, context.number, self.number + 1)
        context.insist(
            lambda: own_files.stage(workspace, changes, progress, folder, lambda: in_place or context.stop.requested)
        )
        self._uploader.add(Staged(folder, None, position, [], checkpoints.FILES))
        self.number, self.position, self.progress = self.number + 1, position, progress
        self._base, self.resume = [folder.name], []
        return in_place

    def _choose(self) -> list[Path]:
        context = self._context
        choice = checkpoints.choose(context.folder.checkpoint_roots(context.here))
        self._pruner.damaged.update(choice.passed_over)
        # A start that goes on has told of the others' already.
        news = [
            name
            for name in choice.passed_over
            if not context.continued or checkpoints.rank(name).start == context.number
        ]
        for name in news:
            context.journal.notice(f"Checkpoint {name} was passed over: {choice.passed_over[name]}.")
            context.journal.record("damaged", name=name)
        beginning = context.spec.origin.label if context.spec.origin else "the beginning"
        if choice.passed_over and not choice.chain:
            context.journal.notice(f"No checkpoint could be verified, so training starts from {beginning}.")
        elif not choice.chain and (context.number > 1 or context.continued):
            context.journal.notice(f"There is no checkpoint, so training starts from {beginning}.")
        return choice.chain

    def _fill(self, base: Path | None) -> list[str]:
        context, workspace = self._context, self._workspace
        try:
            workspace.copy_uploads()
            if context.spec.origin:
                self.origin = origin.unpack(context.spec.origin, context.here, workspace)
            workspace.mark_inputs()
            return own_files.restore(base, workspace) if base else []
        except (OSError, ValueError):
            workspace.clear()
            raise
