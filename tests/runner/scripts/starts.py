"""Evict and resume the functions of cases.py, each start with a new hook but all in one process, which saves minutes.

Prints a line of JSON for each case. Runs on Python 3.7 too.
"""

import contextlib
import json
import os
import random
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import cases
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import random_seed

from gpuportal.runner import checkpoints
from gpuportal.runner.exchange import Exchange, Plan
from gpuportal.runner.hook import alarm, report, saving
from gpuportal.runner.hook.keras_fit import fit, patch, reach
from gpuportal.runner.hook.process import Process
from gpuportal.runner.hook.pythons import Python
from gpuportal.runner.hook.seeding import Seeding

MODEL = next(base for base in tf.keras.Model.__mro__ if "fit" in vars(base))


class Evicted(BaseException):
    pass


@contextlib.contextmanager
def replaced(*changes):
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
    for change in changes:
        setattr(*change)
    try:
        yield
    finally:
        for change in before:
            setattr(*change)


def warned_at(place):
    """A place is a position and a step."""
    end_batch, save_epoch, answer = fit.Fit.end_batch, saving.Saver.save_epoch, saving.Saver._answer

    def at_batch(self, step, is_first):
        self._training.saver.alarm._is_warned = (self._training.ledger.position, step) == place
        end_batch(self, step, is_first)

    def at_epoch(self, state, mark):
        self.alarm._is_warned = (mark.position, 0) == place
        save_epoch(self, state, mark)

    def answer_and_end(*args):
        answer(*args)
        raise Evicted

    def fail(self, text):
        raise Evicted(text)

    return replaced(
        (fit.Fit, "end_batch", at_batch),
        (saving.Saver, "save_epoch", at_epoch),
        (saving.Saver, "_answer", answer_and_end),
        (saving, "MOST_STAGED", 100),
        (alarm, "LOOK_SECONDS", float("inf")),
        (report.Reporter, "fail", fail),
        (Process, "export_at_exit", lambda *_: None),
        (reach.Reach, "_is_scripts", lambda _, module: module == "cases"),
        (MODEL, "fit", MODEL.fit),
        (random_seed, "get_seed", random_seed.get_seed),
    )


def afresh(folder):
    folder.mkdir()
    os.chdir(folder)
    tf.keras.backend.clear_session()
    tf.random.set_seed(None)
    cases.forget()


def start(case, root, number, resume, place):
    """Return the case's result, its events and what the next start resumes from."""
    afresh(root / str(number))
    exchange = Exchange(root / f"{number}.runner")
    exchange.create()
    exchange.write_plan(Plan(number, str(Path.cwd()), {}, 100, None, list(map(str, resume))))
    seeding, result = Seeding(7), None
    seeding.seed_python(random)
    seeding._numpy = np.random
    np.random.seed(7)
    with warned_at(place):
        seeding.tensorflow.attach(random_seed)
        patch.hook_model(MODEL, Process(str(exchange.root), seeding, Python(str(exchange.root), 7)))
        try:
            result = case()
        except Evicted as end:
            assert not end.args, end
    events = exchange.receive()
    if result is None:
        saves = [event for event in events if event["event"] in ("staged", "standby")]
        for event in [*(each for each in saves if each["event"] == "staged"), saves[-1]]:
            source = exchange.staging if event["event"] == "staged" else exchange.standby
            shutil.copytree(source / event["name"], root / event["name"])
            checkpoints.seal(root / event["name"], event["epoch"], event["position"], event["needs"])
        resume = [root / name for name in (*saves[-1]["needs"], saves[-1]["name"])]
    return result, events, resume


def run(case):
    root = Path(tempfile.mkdtemp(dir=sys.argv[1])).resolve()
    if case.is_seeded:
        afresh(root / "plain")
        expected = case()
    else:
        expected = start(case, root, 99, [], None)[0]
    resume, starts = [], []
    for number, place in enumerate([*case.places, None], 1):
        result, events, resume = start(case, root, number, resume, place)
        assert (result is None) == (place is not None), f"{place} was not reached"
        starts.append(events)
    return {"expected": expected, "result": result, "starts": starts}


for name in sys.argv[2:]:
    try:
        outcome = run(getattr(cases, name))
    except Exception:
        outcome = {"error": traceback.format_exc()}
    print("\nCASE", json.dumps({"name": name, **outcome}), flush=True)
