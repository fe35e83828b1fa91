"""Give the random generators the job's seed, and carry their state across starts.

A script that seeds itself simply overwrites what is done here.
"""

from __future__ import annotations

import _thread
import os
import sys

from .tf_seeds import TfSeeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

MOST_GENERATORS = 64


class Seeding:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._owner = (os.getpid(), _thread.get_ident())
        self._python: ModuleType | None = None
        self._numpy: ModuleType | None = None
        self._entropy_draws = 0
        self._generators: dict[str, Any] = {}  # from default_rng, by the state that each began in
        self.tensorflow = TfSeeds(seed, self._is_owner)

    def seed_python(self, module: ModuleType) -> None:
        # The user may have a random.py of their own.
        if hasattr(module, "getstate") and os.getpid() == self._owner[0]:
            module.seed(self._seed)
            self._python = module

    def seed_numpy(self, module: ModuleType) -> None:
        if os.getpid() != self._owner[0]:  # forked workers must not all draw the same numbers
            return
        module.seed(self._seed)
        self._numpy = module
        if hasattr(module, "default_rng"):
            self._replace_entropy(sys.modules[module.SeedSequence.__module__])
            self._track_generators(module)

    def seed_torch(self, module: ModuleType) -> None:
        if hasattr(module, "manual_seed") and os.getpid() == self._owner[0]:
            module.manual_seed(self._seed)

    def seed_fixed_shuffles(self, module: ModuleType) -> None:
        """A `tf.data` shuffle that keeps its order is how scripts split data, so every start must get that order."""
        import functools
        import itertools

        original, calls = module.DatasetV2.shuffle, itertools.count(1)
        context = sys.modules["tensorflow.python.eager.context"]

        @functools.wraps(original)
        def shuffle(dataset: Any, buffer_size: Any, seed: Any = None, *args: Any, **kwargs: Any) -> Any:
            is_fixed = (args[0] if args else kwargs.get("reshuffle_each_iteration")) is False
            unseeded = seed is None and context.global_seed() is None
            if is_fixed and unseeded and context.executing_eagerly() and self._is_owner():
                seed = (self._seed + 1_000_003 * next(calls)) % 2**31
            return original(dataset, buffer_size, seed, *args, **kwargs)

        module.DatasetV2.shuffle = shuffle

    def draws(self) -> dict[str, int]:
        """How many seeds have been handed out: all that a caller needs who saves the generators itself."""
        return {"entropy": self._entropy_draws, "tensorflow": self.tensorflow.draws}

    def restore_draws(self, draws: dict[str, int]) -> None:
        self._entropy_draws = draws["entropy"]
        self.tensorflow.draws = draws.get("tensorflow", self.tensorflow.draws)

    def state(self) -> dict[str, Any]:
        return {
            "python": self._python.getstate() if self._python else None,
            "numpy": self._numpy.get_state() if self._numpy else None,
            "entropy_draws": self._entropy_draws,
            "generators": {key: generator.bit_generator.state for key, generator in self._generators.items()},
            "tensorflow": self.tensorflow.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Without this, the epochs after a resume would repeat the draws of the first ones."""
        if self._python and state["python"]:
            self._python.setstate(state["python"])
        if self._numpy and state["numpy"]:
            self._numpy.set_state(state["numpy"])
        self._entropy_draws = state["entropy_draws"]
        for key, generator in self._generators.items():
            if key in state["generators"]:
                generator.bit_generator.state = state["generators"][key]
        if "tensorflow" in state:
            self.tensorflow.restore(state["tensorflow"])

    def _is_owner(self) -> bool:
        return (os.getpid(), _thread.get_ident()) == self._owner

    def _replace_entropy(self, module: Any) -> None:
        """Each unseeded `default_rng()` or `RandomState()` gets its own seed, the same in every start."""
        import hashlib

        system_entropy = module.randbits

        def randbits(count: int) -> Any:
            # Workers keep real entropy: forked ones would repeat each other, and threads draw in no fixed order.
            if not self._is_owner():
                return system_entropy(count)
            self._entropy_draws += 1
            stream = hashlib.shake_128(f"{self._seed}:{self._entropy_draws}".encode())
            return int.from_bytes(stream.digest(count // 8 + 1), "little") % (1 << count)

        module.randbits = randbits

    def _track_generators(self, module: Any) -> None:
        import functools

        original = module.default_rng

        @functools.wraps(original)
        def default_rng(seed: Any = None) -> Any:
            generator = original(seed)
            if (seed is None or isinstance(seed, int)) and self._is_owner() and len(self._generators) < MOST_GENERATORS:
                self._generators[repr(generator.bit_generator.state["state"])] = generator
            return generator

        module.default_rng = default_rng
