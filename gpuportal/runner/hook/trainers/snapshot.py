"""The state of one call, as files in a checkpoint."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import torch

from .. import packing, record
from ..budget import Budget
from ..outputs import Outputs
from ..record import Mark, Saved
from ..training import Training
from . import digests, generators, places
from .attributes import Attributes
from .parts import Parts, read
from .replay import Replay
from .tape import keeps_drawing

DRAWING = (
    "The persistent workers of a loader that is not read again on a resume, such as the one for validation, draw "
    "random numbers. They would draw others after a resume."
)


@dataclass(frozen=True)
class Written:
    """Nothing is left for the background, which would need a second copy of the model in memory."""

    holds: list[str]
    size: int = 0

    def write(self) -> None:
        return


class Snapshot:
    def __init__(self, training: Training, parts: Parts, outputs: Outputs, on_doubt: Callable[[str], None]) -> None:
        self._training = training
        self._parts = parts
        self._outputs = outputs
        self.attributes = Attributes(parts, training, on_doubt)
        self._on_doubt = on_doubt
        self._probed: set[int] = set()
        self.notes: Callable[[], dict[str, Any]] = dict

    def capture(self, checkpoint: Path, mark: Mark, contents: packing.Contents) -> Written:
        training, parts = self._training, self._parts
        random = self._read_random()
        try:
            own = {**parts.save(checkpoint, mark, training.ranks.leads), "random": random, "tape": parts.tape.save()}
            own["digests"] = self._digests()
            own["buffers"] = dict(parts.model.named_buffers()) if training.ranks.rank else {}
            torch.save(own, checkpoint / f"rank-{training.ranks.rank}.pt")
        finally:
            self._write_random(random)  # the script's hooks for saving may have drawn
        self._probe_loaders()
        holds = [*parts.holds(), *self.attributes.save(checkpoint), "random state", "data order"]
        if not training.ranks.leads:
            return Written(holds)
        size = sum(path.stat().st_size for path in checkpoint.iterdir() if path.suffix in (".pt", ".ckpt"))
        outputs = self._outputs.save(checkpoint, size, contents)
        folders, needed = parts.folders(), parts.needed_files()
        fields = {
            **training.header(mark),
            **self.notes(),
            "ranks": training.ranks.count,
            "outputs": outputs,
            "places": places.save(folders, needed, self._outputs.folder, outputs["left_out"], checkpoint),
        }
        (checkpoint / record.RECORD).write_bytes(json.dumps(fields, allow_nan=False).encode())
        files = len(outputs["fresh"]) - len(outputs["left_out"])
        return Written([*holds[:39], *([f"{files} file{'s' * (files > 1)}"] if files else [])])

    def own(self, saved: Saved) -> dict[str, Any]:
        """A rank that the saving start did not have takes the first one's."""
        rank = self._training.ranks.rank
        own: dict[str, Any] = read(saved.folder / f"rank-{rank if rank < saved.read()['ranks'] else 0}.pt")
        return own

    def moves(self, saved: Saved) -> places.Moves:
        return places.Moves(saved.read()["places"], self._parts.folders(), self._outputs.folder)

    def restore(self, saved: Saved, own: dict[str, Any], has_more: bool) -> str:
        """Return why what follows will differ from an uninterrupted run, if so."""
        training, parts, fields = self._training, self._parts, saved.read()
        is_corrected, moves = saved.is_corrected(training.plan.code), self.moves(saved)
        if training.ranks.leads:
            self._restore_files(saved, moves, is_corrected)
        training.await_files()
        has_optimizers = parts.load(saved.folder, own, moves, training.tell_correction if is_corrected else None)
        with torch.no_grad():
            for name, buffer in parts.model.named_buffers():
                if name in own["buffers"] and buffer.shape == own["buffers"][name].shape:
                    buffer.copy_(own["buffers"][name])

        def recall() -> str:
            return self.attributes.restore(saved.folder, is_corrected)

        def replay(begin: Any) -> Replay:
            return Replay(parts.tape, begin, training.ranks.share, Budget(fields["seconds"]))

        doubt = parts.load_data(own, saved.mark, replay, recall) if has_more or not saved.mark.finished else ""
        doubt = recall() or doubt
        if fields["ranks"] != training.ranks.count:
            doubt = f"The checkpoint was made with {fields['ranks']} ranks, and there are now {training.ranks.count}."
        self._write_random(own["random"], is_ours=training.ranks.rank < fields["ranks"])
        now = self._digests()
        for name, expected in own["digests"].items():
            if now.get(name) != expected and (has_optimizers or name == "weights"):
                raise ValueError(f"after the restore, the digest of the {name} differs from the one that was saved")
        return doubt

    def _probe_loaders(self) -> None:
        for number, loader in enumerate(self._parts.unreplayed()):
            if number not in self._probed and keeps_drawing(loader):
                self._on_doubt(DRAWING)
            self._probed.add(number)

    def _restore_files(self, saved: Saved, moves: places.Moves, is_corrected: bool) -> None:
        outputs, training = saved.read()["outputs"], self._training
        uploads = self._outputs.corrected_uploads(outputs) if is_corrected else set()
        self._outputs.restore(saved.folder, outputs, uploads, training.is_crowded(saved))
        moves.restore_files(saved.folder, set(outputs["fresh"]) - uploads)

    def _digests(self) -> dict[str, str]:
        optimizers = digests.digest(list(map(digests.of_optimizer, self._parts.optimizers)))
        return {"weights": self._parts.weights_digest(), "optimizer state": optimizers}

    def _read_random(self) -> dict[str, Any]:
        states = self._parts.tape.generators.read()
        return {"seeding": self._training.seeding.state(), "generators": states, "gpus": generators.read_gpus()}

    def _write_random(self, random: dict[str, Any], is_ours: bool = True) -> None:
        if is_ours:
            self._training.seeding.restore(random["seeding"])
            self._parts.tape.generators.write(random["generators"])
            generators.write_gpus(random["gpus"])
