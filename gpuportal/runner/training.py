"""Run the script until it has really ended: again after an exit 85, and again after a full disk."""

from __future__ import annotations

import contextlib
import time
from typing import Union

from . import archive, child, node
from .child import Child
from .context import Context
from .crew import Crew
from .exits import CHECKPOINTED, FAILED, KILLED, TERMINATED
from .hook import alarm
from .pruning import Pruner
from .relay import Relay
from .room import OutOfRoom
from .rounds import Rounds
from .shortage import HOOK_PREFIX, Shortage
from .spread import Spread
from .stillness import Stillness
from .stop import POLL_SECONDS, Interrupted
from .uploads import Uploader
from .workspace import Workspace

# A scheduler that signals every process may reach the script first. So its end counts only if the runner is then
# left alone for a while: longer where the script ended as an evicted one does.
SETTLE_SECONDS = {CHECKPOINTED: 0.1, TERMINATED: 2.0, KILLED: 5.0}
USUAL_SETTLE_SECONDS = 0.5

BRIEF_GRACE_SECONDS = 2.0
SAVING_GRACE_SECONDS = 300.0
STANDBY_SECONDS = 10.0
FALLBACK_SECONDS = 5.0
LONGEST_BATCH_SECONDS = 15.0  # Slurm kills a job 30 s after its SIGTERM, by default
LEFTOVER_GRACE_SECONDS = 30.0
LEFTOVER_OUTPUT_SECONDS = 0.3
LOOK_SECONDS, CLOSE_LOOK_SECONDS = 1.0, 0.2
MOST_IDLE_ROUNDS = 3
AFTER_FIT_SECONDS = 300.0

Script = Union[Child, Spread]


class SaveSandbox(Exception):
    """A checkpoint lies in a folder that is not durable."""


class Training:
    def __init__(self, context: Context, workspace: Workspace, uploader: Uploader, pruner: Pruner, crew: Crew) -> None:
        self.relay = Relay(context, uploader, 0, [])
        self.ended = 0.0  # when the script did
        self._context = context
        self._workspace = workspace
        self._uploader = uploader
        self._crew = crew
        self._rounds = Rounds(context, workspace, uploader, pruner)
        self._shortage = Shortage(context)
        self._child: Script | None = None  # until its end has been dealt with
        self._stillness = Stillness(workspace, context.exchange.private / "clock")
        self._environment: dict[str, str] | None = None
        self._runs = 0

    def run(self) -> int:
        """Return the script's last exit code. `relay.error` may fail the job even so."""
        stop = self._context.stop
        is_fresh = True
        while True:
            stop.minds_time = True
            try:
                if is_fresh:
                    stop.during(self._rounds.restore)
                script = self._launch()
            except (OSError, ValueError) as error:
                self.relay.error = f"The script could not be started: {error}"
                return FAILED
            exit_code = self._follow(script)
            is_fresh = self._was_spoiled(script, exit_code)
            if is_fresh:
                self._wait_for_room()
            elif exit_code != CHECKPOINTED or self.relay.error or not self._begin_next_round():
                self._child = None
                return exit_code

    def interrupt(self) -> None:
        """End the script, and store all that can be kept of its work."""
        script, self._child = self._child, None
        if script:
            self._warn(script)
            with contextlib.suppress(OSError):
                self._context.exchange.stopping.touch()
            has_finished = self._end(script, min(SAVING_GRACE_SECONDS, self._context.stop.seconds_left / 2))
            round_before = self._rounds.number
            if has_finished and not self.relay.error and not self.relay.unrestored:
                self._keep_own_files(script)
            if self._rounds.number == round_before:
                self.relay.store_standby()
        self._uploader.finish()

    def abandon(self) -> None:
        """Kill the script for a restart. It would answer SIGTERM as an eviction, by an exit 85 that ends its fit."""
        script, self._child = self._child, None
        if script:
            script.close(0)
            self.relay.pump()
            self.relay.store_standby()
        self._uploader.finish()

    def _launch(self) -> Script:
        context, rounds = self._context, self._rounds
        context.insist(rounds.write_plan)
        environment = self._environment = self._environment or context.insist(
            lambda: child.environment(context.spec, context.working_folder, context.exchange)
        )
        context.insist(lambda: self._crew.prepare(environment))
        if rounds.origin:
            environment["GPUPORTAL_START_FROM"] = rounds.origin["path"]
        environment["GPUPORTAL_SEED"] = str(rounds.seed)
        self.relay = Relay(context, self._uploader, rounds.position, rounds.resume)
        if rounds.number:
            self._stillness.begin()
        context.stop.check()
        if self._crew.members:
            self._child = Spread(context, self._crew, environment)
        else:
            self._child = Child(context.spec, context.working_folder, environment, context.log, context.journal.sample)
        self._runs += 1
        if self._runs == 1 and not context.continued:
            context.journal.record("packages", packages=context.stop.during(node.packages))
        return self._child

    def _follow(self, script: Script) -> int:
        context, stop = self._context, self._context.stop
        next_look = 0.0
        while True:
            exit_code = script.exit_code()
            self.relay.pump()
            if exit_code is not None:
                break
            stop.check()
            if self._uploader.stored and not context.folder.durable and not self._is_finishing():
                raise SaveSandbox
            if context.log.is_stuck():
                raise OutOfRoom
            if time.monotonic() >= next_look:
                next_look = self._look(script)
            time.sleep(POLL_SECONDS)
        self.ended = time.time()
        self._shortage.look()
        stop.minds_time = exit_code == CHECKPOINTED  # the margin is also the time in which to store a model
        # A framework takes a while to shut down, and a script that had come to its exit handlers had made up its mind.
        is_settling = exit_code == 0 and not self._crew.members
        ended = self.relay.left.get(script.pid, time.monotonic()) if is_settling else time.monotonic()
        stop.wait_until(ended + SETTLE_SECONDS.get(exit_code, USUAL_SETTLE_SECONDS))
        if exit_code == KILLED and script.was_killed_from_outside():
            raise Interrupted
        if exit_code == CHECKPOINTED:
            self._end(script, LEFTOVER_GRACE_SECONDS)
        script.close(LEFTOVER_OUTPUT_SECONDS)
        self.relay.pump()
        return exit_code

    def _is_finishing(self) -> bool:
        """After a fit, a script soon ends or exits 85. Restarted, it may have forgotten why its fit stopped."""
        return self.relay.fit_ended is not None and time.monotonic() - self.relay.fit_ended < AFTER_FIT_SECONDS

    def _look(self, script: Script) -> float:
        """Return when to look again: seldom on a node where that is slow."""
        began = time.monotonic()
        self._shortage.look()
        processes = script.processes()
        watches_files = self._rounds.number and not self.relay.has_fit_checkpoint
        if watches_files:
            self._stillness.look(processes)
        now = time.monotonic()
        return now + max(CLOSE_LOOK_SECONDS if watches_files else LOOK_SECONDS, min(20 * (now - began), 5))

    def _warn(self, script: Script) -> None:
        """Let a hook that listens reach the end of its batch, and save there."""
        relay, began = self.relay, time.monotonic()
        with contextlib.suppress(OSError):
            self._context.exchange.warned.touch()
        self._crew.order("warn")
        relay.pump()
        grace = min(SAVING_GRACE_SECONDS, self._context.stop.seconds_left / 2)
        patience = {
            alarm.LISTENING: min(BRIEF_GRACE_SECONDS + 2 * relay.pace, LONGEST_BATCH_SECONDS),
            alarm.SAVING: grace,
        }
        has_fallback = False
        while not script.is_over() and time.monotonic() - began < min(grace, patience.get(relay.alarm, 0)):
            if not has_fallback and time.monotonic() - began > FALLBACK_SECONDS:
                relay.store_standby(script_runs=True)  # the scheduler may not wait as long as the hook
                has_fallback = True
            time.sleep(POLL_SECONDS)
            relay.pump()

    def _end(self, script: Script, grace: float) -> bool:
        """Return False if it had to be killed while it may have been saving."""
        began = time.monotonic()
        if not script.is_over():
            script.terminate()
        next_standby = 0.0
        while not script.is_over():
            self.relay.pump()
            waited = time.monotonic() - began
            if waited > BRIEF_GRACE_SECONDS:
                if waited > grace or not script.may_be_saving():
                    break
                if self._context.stop.requested and time.monotonic() >= next_standby:
                    self.relay.store_standby(script_runs=True)  # the scheduler may not wait as long as the script
                    next_standby = time.monotonic() + STANDBY_SECONDS
            time.sleep(POLL_SECONDS)
        has_finished = script.is_over() or not script.may_be_saving()
        script.close(0)
        self.relay.pump()
        return has_finished

    def _keep_own_files(self, script: Script) -> None:
        context, relay = self._context, self.relay
        try:
            if not script.has_saved() or self._has_cut_fit_short():
                # A fit checkpoint resumes the round from the files that it began with.
                if not self._rounds.number or relay.has_fit_checkpoint or not self._stillness.has_written():
                    return
                # Which files are open on other nodes cannot be seen from here.
                if self._crew.members or not (self._stillness.was_still() and self._stillness.has_saved_again()):
                    context.journal.notice(
                        "The script may not have saved all of its files when it was stopped, so it resumes from its "
                        "last exit 85."
                    )
                    return
            if not self._shortage.spoiled(script.tail, False, False):
                self._rounds.advance(relay.position, only_if_changed=True)
        except (OSError, OutOfRoom) as error:
            context.journal.notice(f"The script's files could not be saved: {error}")

    def _has_cut_fit_short(self) -> bool:
        """A shell exits 85 from its trap or after its `timeout`, though the signal killed the Python that trained."""
        return self._context.spec.interpreter == "shell" and self.relay.is_in_fit()

    def _begin_next_round(self) -> bool:
        """Return False if the job has failed instead."""
        context, stop = self._context, self._context.stop
        stop.during(lambda: self._uploader.finish(but=1))
        try:
            must_wait = self._rounds.advance(self.relay.position)
        except OSError as error:
            self.relay.error = f"The script exited 85, but its files could not be saved: {error}"
            return False
        self._child = None
        if self._rounds.progress.idle_rounds >= MOST_IDLE_ROUNDS:
            self.relay.error = (
                f"The script exited 85 {MOST_IDLE_ROUNDS} times in a row without changing any file, so it would never "
                "finish. It must save its progress in its working folder before it exits 85."
            )
            return False
        if self._rounds.number == 1 and self._has_cut_fit_short():
            context.journal.notice(
                "The script exited 85 in the middle of a fit, so the next fit begins from the script's own files. If "
                "it loads no weights of its own, it starts from zero every time: then remove its timeout and its exit "
                "85, and the runner saves and resumes the fit."
            )
        if must_wait:
            stop.during(self._uploader.finish)
        if self._uploader.stored and not context.folder.durable:
            raise SaveSandbox
        return True

    def _was_spoiled(self, script: Script, exit_code: int) -> bool:
        relay = self.relay
        has_failed = exit_code not in (0, CHECKPOINTED) or (exit_code == 0 and bool(relay.unrestored))
        lacks_model = (
            exit_code == 0
            and (relay.has_model or f"\n{HOOK_PREFIX}".encode() in script.tail)
            and not archive.holds_model(self._workspace.outputs(), self._context.exchange.export)
        )
        words = script.tail + f"\n{HOOK_PREFIX}{relay.last_notice}".encode(errors="replace")
        return self._shortage.spoiled(words, has_failed, lacks_model)

    def _wait_for_room(self) -> None:
        context, stop = self._context, self._context.stop
        self._child = None
        stop.minds_time = True
        context.notice(
            "The script ran out of room on the cluster's disk or quota. It resumes from its last checkpoint once there "
            "is room: free some there."
        )
        self._workspace.clear()
        stop.during(self._uploader.finish)
        self._shortage.wait(len(self._uploader.stored))
