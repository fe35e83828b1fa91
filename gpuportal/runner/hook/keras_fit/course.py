"""A fit call's way through its data and TensorFlow's random numbers: follow it, and take it again on a resume."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from .. import tf_pipelines
from ..budget import Budget
from ..tf_kernels import Kernels
from ..training import Training
from . import inputs, probe, tally, variables
from .call import FitCall
from .compiled import Compiled
from .gate import Gate, caller_variable
from .history import plain_metric
from .meddling import Meddling
from .replay import Replay
from .standing import Standing
from .tally import TEST, Tally

if TYPE_CHECKING:
    from .fit import Fit

FAULT = "The order of the data could not be followed"
READ_BY_CALLBACK = "A callback reads from the fit's shuffled or generated data, which a resume cannot repeat."
UNCHECKED = (
    "The input runs Python code that the script's callbacks could influence, and with this version or setting of Keras "
    "a replay of it cannot be checked."
)
RECOMPILED = (
    "A callback compiles the model anew, or freezes or thaws layers, during the fit, which a resume does not repeat."
)
CHANGED_BY_CALLBACK = "A callback changes {} of the fit's input, which a resume does not repeat."
SHARED_GENERATOR = (
    "A callback draws from the same random generator as the input, so training goes on with other draws than an "
    "uninterrupted run would. Give the input a generator of its own."
)
SHARED_SEED = (
    "A tf.data map calls keras.random without a seed and had read ahead, so training goes on with other draws than an "
    "uninterrupted run would. Pass it a keras.random.SeedGenerator."
)
UNSEEDED_ARRAYS = "This version of Keras shuffles arrays without a seed: call keras.utils.set_random_seed."
OTHER_VARIABLES = "The train step uses other variables than when the checkpoint was made, and those start afresh."


class Course:
    def __init__(self, fit: Fit, call: FitCall, training: Training, standing: Standing) -> None:
        self.replay: Replay | None = None
        self.tally = Tally()
        self.inputs = inputs.of_call(call)
        self.compiled = Compiled.of(call.model) or Compiled(Kernels(training.seeding.tensorflow, str(training.call)))
        self._fit = fit
        self._call = call
        self._training = training
        self._standing = standing
        self._gate: Gate | None = None
        self._meddling = Meddling(call, fit.draws)
        self._compilation: Any = None
        self._changes = contextlib.ExitStack()
        self._reasons = dict.fromkeys(reason for each in self.inputs for reason in each.pipeline.reasons)
        self._keepers = {id(stage) for each in self.inputs for stage in each.pipeline.keepers}
        self._earlier_runs: dict[int, list[int]] = {}
        self._train_logs: dict[str, Any] = {}
        self._is_broken_off = False
        self._is_cut_short = False  # a callback has ended the training in mid-epoch
        self._unseeded_traces = 0
        adapters = f"{call.method.__module__.rpartition('.')[0]}.data_adapter"
        self._yields = tally.yields(adapters) if call.is_keras_2 else None

    @property
    def has_memory(self) -> bool:
        return any(each.needs_all_epochs for each in self.inputs)

    @property
    def outlasts_call(self) -> bool:
        return any(each.outlasts_call for each in self.inputs)

    @property
    def runs_python(self) -> bool:
        return any(each.pipeline.runs_python for each in self.inputs)

    @property
    def keeps_order(self) -> bool:
        return not (self._reasons or (self.has_memory and self._standing.lost))

    def plan_replay(self, then: dict[str, Any], epoch: int) -> Replay:
        self.replay = Replay(self._call, self.inputs, self.tally, then, epoch, self._make_budget)
        self.replay.after_real_run = self._after_real_run
        self._earlier_runs = then["runs"]
        self._meddling.generators.update(then.get("drawn_by_callbacks", ()))
        if self.replay.is_fresh:
            self.reshuffle(self.replay.first_epoch - self._call.initial_epoch)
        return self.replay

    def reshuffle(self, times: int) -> None:
        for each in self.inputs:
            each.pipeline.reshuffle(times)

    def watch(self) -> None:
        self.compiled.kernels.watch()
        iterators = tf_pipelines.iterators()
        iterators.on_begin, iterators.on_read = self._note_iterator, self._note_read
        self._unseeded_traces = self._training.seeding.tensorflow.unseeded_traces
        if self._yields:
            self._yields.show(self.tally)

    def begin(self, params: dict[str, Any]) -> None:
        """Before the script's callbacks hear that the training begins."""
        model = self._call.model
        self._call.has_length = bool(params.get("steps"))
        self.compiled.attach(model)
        self._compilation = _compilation(model)
        if self._training.seeding.tensorflow.unseeded_traces > self._unseeded_traces and not self._reasons:
            self._reasons[UNSEEDED_ARRAYS] = None
        self._gate = Gate(self, self.tally)
        # Keras 2's BackupAndRestore would pick another epoch than the replay's.
        for name in ("_maybe_load_initial_epoch_from_ckpt", "_maybe_load_initial_counters_from_ckpt"):
            if self.replay and hasattr(model, name):
                first = self.replay.first_epoch
                answer = first if "epoch" in name else (first, 0)
                self._changes.enter_context(probe.replaced(model, name, lambda *_, answer=answer: answer))

    def release(self) -> None:
        self._changes.close()
        self.compiled.kernels.release()
        tf_pipelines.iterators().release()
        if self._yields:
            self._yields.show(None)
        if self._gate:
            self._gate.remove()
        if self.replay:
            self.replay.hand_back()

    def inexact(self) -> list[str]:
        self._note_meddling()
        reasons = [*self._reasons, *self.compiled.kernels.inexact(), *tf_pipelines.iterators().faults]
        is_blind = self.compiled.has_run and self.tally.runs and not self.tally.sees_batches
        if is_blind and self.runs_python and self._call.has_own_callbacks():
            reasons.append(UNCHECKED)
        return reasons

    def describe(self, is_mid_epoch: bool) -> dict[str, Any]:
        self._note_meddling()
        own = self.tally
        is_validating = is_mid_epoch and own.phase == TEST
        return {
            "runs": {**self._earlier_runs, **own.runs},
            "is_cut_short": self._is_cut_short and not is_mid_epoch,
            "phase": own.phase if is_mid_epoch else None,
            "logs": [_plain(logs) if is_mid_epoch else {} for logs in own.logs],
            "train_logs": (self._train_logs or _plain(caller_variable("fit", "epoch_logs"))) if is_validating else {},
            "evidence": own.evidence(),
            "drawn_by_callbacks": sorted(self._meddling.generators),
            "kernels": self.compiled.kernels.describe(),
            "variables": self.compiled.read(),
            **self._standing.describe(),
        }

    def restore(self, then: dict[str, Any]) -> None:
        self.compiled.kernels.rewind()
        if self.compiled.fits(then["variables"]):
            self.compiled.assign(then["variables"])
        else:
            self._standing.doubt([OTHER_VARIABLES])

    def catch_up(self) -> None:
        assert self._gate
        self._gate.catch_up()

    def wait_for_callbacks(self) -> None:
        assert self._gate
        self._gate.wait_for_callbacks()

    def note_callbacks(self, are_running: bool) -> None:
        if self._yields:
            self._yields.is_open = not are_running

    def note_epoch_callbacks(self, are_running: bool) -> None:
        if not are_running:
            self._note_meddling()
        with self._shielded():
            self._meddling.watch(are_running and self.runs_python)

    def before_run(self) -> None:
        self.tally.just_read = None
        if self.replay:
            self.replay.take_over()
        if not self.compiled.has_run:
            self.compiled.kernels.ran.clear()

    def note_run(self) -> None:
        if not self.compiled.has_run:
            with self._shielded():
                self.compiled.note_first_step(self._call.model)
            self.compiled.has_run = True

    def after_run(self) -> None:
        if not self.replay:
            self._is_cut_short |= self.tally.phase != TEST and bool(self._call.model.stop_training)
            self._fit.end_batch(sum(self.tally.batches), self.tally.run == 1)
        elif self._is_broken_off or self._is_cut_short:
            return
        elif self._call.model.stop_training:  # the script's answer to a signal
            self._is_broken_off = True
            self.replay.stop_reading()
            self._fit.break_off_replay()
        elif self.replay.is_where_it_stopped():
            self._is_cut_short = self._call.model.stop_training = True
        elif self.replay.has_arrived():
            self._arrive(True)

    def end_phase(self) -> None:
        if self.replay and self.replay.is_in_last_phase() and not self._is_broken_off:
            self._arrive(False)  # the data ran out sooner than before

    def end_epoch(self, logs: dict[str, Any]) -> bool:
        """Return whether the script's callbacks may hear of it."""
        replay = self.replay
        if replay is None:
            logs.update(self._train_logs)
            self._train_logs = {}
            if _compilation(self._call.model) != self._compilation:
                self._reasons[RECOMPILED] = None
            return True
        if replay.has_skipped:
            _discard_prefetched()
        if replay.is_in_last_epoch() and not self._is_broken_off:
            self._arrive(not replay.is_mid_epoch)
            return replay.is_mid_epoch
        return False

    def _after_real_run(self) -> None:
        self.note_run()
        self._fit.restore_variables()

    def _arrive(self, is_in_place: bool) -> None:
        replay, self.replay = self.replay, None
        assert replay
        replay.hand_back()
        self._train_logs, self._is_cut_short = replay.then["train_logs"], False
        if replay.budget:
            self._standing.replayed_seconds += replay.budget.spent
        loss = ""
        if replay.has_skipped and not replay.is_fresh:
            assert replay.budget
            loss = (
                f"Reading the data again would take more than {max(replay.budget.seconds, 0):.0f} s, so training goes "
                "on with a fresh data order. GPUPORTAL_REPLAY_SECONDS sets that time."
            )
        elif replay.is_fresh and not replay.then["lost"]:
            loss = (
                "The checkpoint does not know of the fit's first epochs, so training goes on with a fresh data order."
            )
        elif not (replay.is_fresh or self._reasons):
            with self._shielded():
                if not (is_in_place and self.tally.bears_out(replay.then["evidence"])):
                    loss = (
                        "The data were read again, up to the checkpoint, but gave other batches than before, so "
                        "training goes on with other data than an uninterrupted run would."
                    )
                elif replay.is_mid_epoch or any(each.goes_on for each in self.inputs):
                    loss = self._loss_by_reading_ahead()
        self._fit.arrive(replay, loss)

    def _loss_by_reading_ahead(self) -> str:
        """The saved state of a generator is some batches further on, and the replayed one lacks a callback's draws."""
        shared = {id(variables.native(each).handle) for each in variables.shared_seed_state()}
        if any(id(handle) in shared for each in self.inputs for handle in each.pipeline.handles):
            return SHARED_SEED
        is_shared = not self._fit.is_done and self._meddling.generators & self._fit.draws.replayed()
        return SHARED_GENERATOR if is_shared else ""

    def _note_meddling(self) -> None:
        with self._shielded():
            for name in self._meddling.compare()[:1]:
                self._reasons[CHANGED_BY_CALLBACK.format(f"`{name}`")] = None

    def _make_budget(self) -> Budget:
        self._fit.draws.note_first_step()
        return self._standing.budget()

    def _note_iterator(self, iterator: Any, dataset: Any) -> None:
        is_foreign = self._gate and self._gate.is_in_callbacks
        if is_foreign and any(id(stage) in self._keepers for stage in tf_pipelines.stages(dataset)):
            self._reasons[READ_BY_CALLBACK] = None

    def _note_read(self, iterator: Any, answer: Any, is_optional: bool) -> None:
        if is_optional and not self._call.is_keras_2 and self._call.model.steps_per_execution == 1:
            self.tally.just_read = answer

    @contextlib.contextmanager
    def _shielded(self) -> Any:
        try:
            yield
        except Exception as error:
            self._training.reporter.fault(FAULT, error)
            self._reasons[f"{FAULT}."] = None


def _compilation(model: Any) -> Any:
    return id(model.train_function), [layer.name for layer in model._flatten_layers() if not layer.trainable]


def _plain(logs: Any) -> dict[str, Any]:
    plain = {name: plain_metric(value) for name, value in (logs or {}).items()}
    return {name: value for name, value in plain.items() if value is not None}


def _discard_prefetched() -> None:
    """A PyDataset's workers keep what an epoch did not read for the next, without limit."""
    adapter = getattr(caller_variable("fit", "epoch_iterator"), "data_adapter", None)
    queue = getattr(getattr(adapter, "enqueuer", None), "ready_queue", None)
    if queue is not None:
        queue.queue.clear()
