"""Seeds for an unseeded script's TensorFlow ops, the same in every start.

The global seed is left alone: with one set, a `map` that calls `tf.random` draws the same numbers in every epoch.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable

MOST_DRAWS = 20_000  # TensorFlow keeps a kernel for each seed that it has seen
LARGEST_SEED = 2**31 - 1


class TfSeeds:
    def __init__(self, seed: int, is_owner: Callable[[], bool]) -> None:
        self.key = seed % LARGEST_SEED + 1
        self.strays = 0  # eager ops that were left to draw from the system's entropy
        self.unseeded_traces = 0  # the same, in graphs
        self.repeats = 0  # eager ops with a seed of their own, whose kernels count their calls
        self._is_owner = is_owner
        self._pid = os.getpid()
        self.draws = 0
        self._context: Any = None

    def attach(self, module: ModuleType) -> None:
        import functools

        original = module.get_seed
        self._context = sys.modules["tensorflow.python.eager.context"]

        @functools.wraps(original)
        def get_seed(op_seed: Any) -> Any:
            seeds = original(op_seed)
            is_eager, caller = self._context.executing_eagerly(), sys._getframe(1)
            if seeds[0] is not None:
                is_op = caller.f_globals.get("__name__", "").startswith("tensorflow.python.ops.")
                self.repeats += is_eager and is_op and op_seed is not None
            elif (is_eager or _permutes_arrays(caller)) and self.draws < MOST_DRAWS and self._is_in_step():
                self.draws += 1
                return self.key, self.draws
            elif is_eager:
                self.strays += 1
            else:
                self.unseeded_traces += 1
            return seeds

        module.get_seed = get_seed  # type: ignore[attr-defined]

    def state(self) -> dict[str, Any]:
        """With a global seed, each eager op takes its own from a generator of the context's."""
        generator = self._generator()
        return {"draws": self.draws, "op_seeds": generator.getstate() if generator else None}

    def restore(self, state: dict[str, Any]) -> None:
        self.draws, generator = state["draws"], self._generator()
        if generator and state["op_seeds"]:
            version, words, gauss = state["op_seeds"]
            generator.setstate((version, tuple(words), gauss))

    def _generator(self) -> Any:
        context = self._context.context_safe() if self._context else None
        return getattr(context, "_rng", None) if getattr(context, "_seed", None) is not None else None

    def _is_in_step(self) -> bool:
        """Other threads draw in no fixed order, but a strategy runs those of its replicas one at a time."""
        thread = type(sys.modules["threading"].current_thread()).__name__
        return self._is_owner() or (thread == "_MirroredReplicaThread" and os.getpid() == self._pid)


def _permutes_arrays(frame: Any) -> bool:
    """Keras 2 shuffles arrays in a `map` too, but through one iterator for all epochs, so a seed repeats nothing."""
    while frame:
        if frame.f_globals.get("__name__", "").endswith(".engine.data_adapter"):
            return bool(frame.f_code.co_name == "permutation")
        frame = frame.f_back
    return False
