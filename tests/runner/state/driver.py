"""Run every case of one file, as `driver.py FILE MODE CHECKPOINTS [NAME...]`, and write what each came to.

A case is a function `case_*` with a loop over `epochs`. Modes: `plain` only counts; `save` also captures after each
epoch and keeps the second; `resume` restores that and keeps the third; `again` restores the third.
"""

import hashlib
import importlib
import json
import random
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

from gpuportal.runner.hook.state import Mismatch, Scope, Unrestorable

run = SimpleNamespace(mode="plain", folder=None, report={})
RESTORES = {"resume": 2, "again": 3}
KEEPS = {"save": 2, "resume": 3}


def is_new_process():
    return run.mode in RESTORES


def epochs(count, ignore=(), names=None, corrected=False, tamper=None):
    if run.mode == "plain":
        return range(count)
    frame = sys._getframe(1)
    scope = Scope.of_names(names, frame, Path.cwd()) if names else Scope.of_frame(frame, Path.cwd(), ignore)
    first = RESTORES.get(run.mode, 0)
    if first:
        if tamper:
            tamper(run.folder / str(first))
        run.report["notes"] = scope.restore(run.folder / str(first), corrected)
    return _capturing(scope, first, count)


def _capturing(scope, first, count):
    snapshot = None
    for epoch in range(first, count):
        yield epoch
        latest = scope.capture()
        snapshot = latest if epoch + 1 == KEEPS.get(run.mode) else snapshot
    if snapshot:  # written late, to show that it is a copy
        snapshot.write(run.folder / str(KEEPS[run.mode]))
        run.report.update(size=snapshot.size, holds=snapshot.holds, inexact=snapshot.inexact)
    run.report.update(names=scope.suggested_names(), models=list(scope.models()))


def plain(value):
    if hasattr(value, "state_dict"):
        return plain(value.state_dict())
    if isinstance(value, dict):
        return [(plain(key), plain(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if hasattr(value, "numpy") and not hasattr(value, "tolist"):
        value = value.numpy()
    return value.tolist() if hasattr(value, "tolist") else value


def seed():
    random.seed(1)
    if "numpy" in sys.modules:
        importlib.import_module("numpy.random").seed(1)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(1)
    if "keras" in sys.modules:
        keras = sys.modules["tensorflow"].keras
        keras.backend.clear_session()
        getattr(keras.utils, "set_random_seed", sys.modules["tensorflow"].random.set_seed)(1)


def main():
    file, modes, checkpoints, *only = sys.argv[1:]
    sys.path.insert(0, str(Path.cwd()))
    cases = vars(importlib.import_module(file))
    reports = {}
    for run.mode in modes.split(","):
        for name in only or [name[5:] for name in cases if name.startswith("case_")]:
            run.folder, run.report = Path(checkpoints, name), reports.setdefault(name, {}).setdefault(run.mode, {})
            if is_new_process() and not (run.folder / str(RESTORES[run.mode])).exists():
                continue
            seed()
            try:
                text = repr(plain(cases["case_" + name]()))
                run.report["result"] = text if len(text) < 300 else hashlib.sha256(text.encode()).hexdigest()
            except Unrestorable as error:
                run.report.update(obstacles=error.obstacles, names=error.names)
            except Mismatch as error:
                run.report.update(mismatch=str(error), trace=traceback.format_exc())
            except Exception:
                run.report["error"] = traceback.format_exc()
    Path("reports.json").write_text(json.dumps(reports))
