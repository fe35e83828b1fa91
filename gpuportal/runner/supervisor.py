"""One start: have the script run, and end with a result or an interruption."""

from __future__ import annotations

import contextlib
import shutil
import time
from concurrent.futures import wait
from pathlib import Path

from . import checkpoints, node, repository, workdir
from .context import Context
from .crew import Crew
from .delivery import Delivery
from .exits import CHECKPOINTED, FAILED
from .folder import JobFolder
from .liaison import Liaison
from .listing import Lister
from .meeting import Seat
from .pruning import Pruner
from .room import OutOfRoom
from .spec import FORMAT, Spec
from .stop import RESULT, ROOM, SIGNAL, Interrupted, Stop, in_background
from .training import SaveSandbox, Training
from .uploads import Uploader

LAST_WORDS_SECONDS = 2.0


class Supervisor:
    def __init__(
        self, spec: Spec, here: Path, folder: JobFolder, number: int, stop: Stop, continued: bool = False
    ) -> None:
        """`continued`: the same start goes on after the runner has exited 85."""
        context = self._context = stop.during(lambda: Context(spec, here, folder, number, stop, continued))
        self._workspace = repository.workspace(spec, here, context.working_folder)
        self._pruner = Pruner(context)
        self._uploader = Uploader(context, self._pruner)
        self._crew = Crew(context, Seat.find(here))
        self._training = Training(context, self._workspace, self._uploader, self._pruner, self._crew)
        self._lister = Lister(context, self._workspace)
        Liaison(context)

    def run(self, notices: list[str]) -> int:
        """Return the runner's exit status."""
        context = self._context
        try:
            try:
                return self._run(notices)
            except SaveSandbox:
                return self._save_sandbox()
        except Interrupted as interruption:
            if isinstance(interruption, OutOfRoom) and not context.stop.requested:
                context.stop.request(ROOM)
            return self._wind_down()
        finally:
            self._crew.dismiss()
            shutil.rmtree(context.exchange.root, ignore_errors=True)
            with contextlib.suppress(OSError):
                workdir.discard_inputs(context.working_folder, self._workspace.inputs)

    def _run(self, notices: list[str]) -> int:
        context, training = self._context, self._training
        unmet = self._crew.gather()
        if not context.continued:
            description = context.stop.during(node.describe)
            if self._crew.members:
                description["nodes"] = [description["node"], *(member.name for member in self._crew.members)]
                description["gpus"] += [gpu for member in self._crew.members for gpu in member.gpus]
            context.journal.record("start", format=FORMAT, direct=context.folder.durable, **description)
        for text in notices:
            context.journal.notice(text)
        obstacle = unmet or context.stop.during(self._idleness)
        if obstacle:
            return self._conclude(FAILED, obstacle)
        exit_code = training.run()
        relay = training.relay
        error = relay.error
        if exit_code == 0 and relay.unrestored and not error:
            error = (
                f"The script ended without reaching the training that checkpoint {relay.unrestored} belongs to, so "
                "it did not run as it did before the interruption. Run it again as a new job."
            )
        if exit_code == 0 and relay.model_is_due and not error:
            context.journal.notice(
                "The script left without running Python's exit handlers, so the trained model could not be added to "
                "model.tar.gz. The last checkpoint holds its weights."
            )
        return self._conclude(exit_code, error)

    def _idleness(self) -> str | None:
        """Why the job must not start again, if it has restarted too often without progress."""
        context, most = self._context, self._context.spec.most_idle_starts
        if not most or context.continued:
            return None
        roots = context.folder.checkpoint_roots(context.here)
        savers = [start for root in roots for _, start, _ in checkpoints.listed(root)]
        idle = context.number - 1 - max([context.spec.first_start - 1, *savers])
        if idle < most:
            return None
        return (
            f"The job was interrupted {idle} times in a row without progress: no start stored a "
            "checkpoint. Resume it with more time, a shorter checkpoint interval or a pool that evicts less, and "
            "see that the cluster's disk has room. If the job is unprotected, its page says how to protect it."
        )

    def _conclude(self, exit_code: int, error: str | None) -> int:
        context = self._context
        context.stop.minds_time = False
        delivery = Delivery(context, self._workspace, exit_code, self._training.ended or time.time(), error)

        def deliver() -> int:
            delivery.store_archive()
            if delivery.is_success:
                self._uploader.stop_waiting_for_room()
            self._uploader.finish()
            self._pruner.finish()
            delivery.keep_unpacked()
            return delivery.write_result(self._lister)

        # A finished model is worth the scheduler's grace time. A failure may be the eviction's own doing.
        if delivery.is_success:
            return context.stop.despite(deliver, context.folder.hurry)
        return context.stop.during(deliver)

    def _save_sandbox(self) -> int:
        context = self._context
        self._training.abandon()
        context.stop.during(self._pruner.finish)
        with contextlib.suppress(OSError):
            self._lister.finish()
        context.log.close()
        context.journal.close()
        return CHECKPOINTED

    def _wind_down(self) -> int:
        context = self._context
        context.folder.hurry()
        self._training.interrupt()
        cause = context.stop.cause or SIGNAL
        if cause == RESULT:
            context.journal.notice("A later start has ended the job, so this one stops.")
        context.journal.record("interrupted", cause=SIGNAL if cause == RESULT else cause)
        last_words = (self._lister.finish, context.log.close, context.journal.close)
        wait([in_background(work) for work in last_words], LAST_WORDS_SECONDS)
        return context.stop.status
