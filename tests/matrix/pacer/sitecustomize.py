"""Counts a script's optimizer steps and holds it at a chosen one, with no help from the script or the runner.

Each step writes one byte to the output. PACE, if set, is JSON: the step to `hold` at, the step to `linger` at for some
`seconds`, and the file whose appearance will `release` the script.
"""

import json
import os
import sys
import threading
import time
from importlib.machinery import PathFinder

STEP = b"\x1f"
HELD = b"\n[held]\n"
CRAWL_SECONDS = 0.2  # a released script must not finish before the warning has reached it
ABANDONED_SECONDS = 600

_pace = json.loads(os.environ.get("PACE", "{}"))
_lock = threading.Lock()
_count = 0


def step():
    global _count
    if os.environ.get("RANK", "0") != "0":  # the other ranks wait for this one's gradients
        return
    with _lock:
        _count += 1
        os.write(1, STEP)
        if not _pace:
            return
        if _count == _pace["linger"]:
            time.sleep(_pace["seconds"])
        if _count == _pace["hold"]:
            _hold()
        if _count >= _pace["hold"]:
            time.sleep(CRAWL_SECONDS)


def _hold():
    os.write(1, HELD)
    deadline = time.monotonic() + ABANDONED_SECONDS
    while not os.access(_pace["release"], os.F_OK):
        if time.monotonic() > deadline:
            os._exit(1)
        time.sleep(0.02)


def _count_torch(module):
    module.register_optimizer_step_post_hook(lambda *_: step())


def _count_keras(optimizer, name):
    """The count is an operation of the graph, so that it runs with each real update, and not with a replayed batch."""
    original = getattr(optimizer, name)

    def counted(*args, **kwargs):
        sys.modules["tensorflow"].numpy_function(step, [], [])
        return original(*args, **kwargs)

    counted.autograph_info__ = None  # as tf.autograph.experimental.do_not_convert marks a function
    setattr(optimizer, name, counted)


_PATCHES = {
    "torch.optim.optimizer": _count_torch,
    "keras.src.optimizers.base_optimizer": lambda module: _count_keras(module.BaseOptimizer, "apply"),
    "keras.optimizer_v2.optimizer_v2": lambda module: _count_keras(module.OptimizerV2, "apply_gradients"),
}


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path, target) if name in _PATCHES else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_patch(module):
                execute(module)
                _PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
