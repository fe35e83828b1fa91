"""Which batches of a plain loop are steps, on a clock that the test moves."""

import contextlib
import sys
from types import SimpleNamespace

import pytest

from gpuportal.runner.hook.timing import libraries, passes, stopwatch
from gpuportal.runner.hook.timing.targets import SAVING, SCRIPT_SAVING


class Script:
    def __init__(self):
        self.now, self.events, self.faults = 0, [], []

    def take(self, seconds):
        self.now += seconds

    def send(self, _, **fields):
        self.events.append(fields)

    def fault(self, what, _):
        self.faults.append(what)

    def learn(self):
        libraries._learn(self.take, (10,), {})

    def sums(self, *names):
        return [
            sum(event[name] or 0 for event in self.events)
            for name in names or ("steps", "step_seconds", "data_seconds")
        ]

    def passes(self, count):
        reporter = SimpleNamespace(
            is_quiet=False, send=lambda *args, **fields: self.send(*args, **fields), fault=self.fault
        )
        training = SimpleNamespace(plan=SimpleNamespace(sample_seconds=30, round=0), reporter=reporter, call=(0, 0, 1))
        with stopwatch.timing(training):
            for epoch in range(count):
                passes.begin(epoch + 1)
                yield epoch
                passes.end()


class Batches:
    def __init__(self, script, count, seconds):
        self._script, self._left, self._seconds = script, iter(range(count)), seconds

    def __iter__(self):
        return self

    def __next__(self):
        return libraries._load(Batches._read, (self,), {})

    def _read(self):
        self._script.take(self._seconds)
        return next(self._left)


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic=lambda: script.now))
    return script


def test_two_loaders_feed_one_step_and_a_validation_that_breaks_off_feeds_none(script):
    for _ in script.passes(2):
        for step, _ in zip(Batches(script, 3, 1), Batches(script, 3, 2), strict=False):
            script.learn()
            for batch in Batches(script, 9, 100) if step == 1 else ():
                if batch == 2:
                    break
    assert script.sums() == [5, 5 * 13, 5 * 3]


def test_a_batch_that_is_read_without_gradients_is_no_wait(script, monkeypatch):
    torch = SimpleNamespace(is_grad_enabled=lambda: True)
    monkeypatch.setitem(sys.modules, "torch", torch)
    validation = Batches(script, 99, 100)
    for _ in script.passes(2):
        for _ in Batches(script, 3, 1):
            script.learn()
            torch.is_grad_enabled = lambda: False
            next(validation)
            script.take(50)
            torch.is_grad_enabled = lambda: True
    assert script.sums() == [5, 5 * 11, 5]


def test_a_one_off_batch_is_a_wait_only_if_it_is_learned_from(script):
    for _ in script.passes(2):
        for _ in Batches(script, 3, 1):
            next(Batches(script, 9, 2))
            script.learn()
            next(Batches(script, 9, 100))
    assert script.sums() == [5, 5 * 13, 5 * 3]


def test_what_follows_a_break_is_no_step(script):
    for _ in script.passes(2):
        for batch in Batches(script, 9, 1):
            script.learn()
            if batch == 2:
                break
        script.take(500)
    assert script.sums() == [3, 33, 3]


def test_a_loop_over_steps_has_its_saves_apart_and_counted_once(script):
    batches = Batches(script, 99, 1)
    for _ in script.passes(4):
        next(batches)
        script.learn()
        stopwatch.spend(SCRIPT_SAVING, script.take, (7,), {})
        stopwatch.spend(SAVING, stopwatch.spend, (SCRIPT_SAVING, script.take, (5,), {}), {})
    assert script.sums("steps", "step_seconds", SCRIPT_SAVING, SAVING, "seconds") == [3, 33, 28, 20, 92]


def test_a_fault_ends_the_timing_and_not_the_script(script):
    script.send = None
    read = 0
    for _ in script.passes(2):
        batches = Batches(script, 9, 1)
        with contextlib.suppress(StopIteration):
            while True:
                next(batches)
                script.learn()
                read += 1
    assert (read, script.faults) == (18, ["The training's steps could not be timed"])
