"""Act on a module just after the script has imported it, without ever importing it ourselves."""

from __future__ import annotations

import atexit
import os
import sys

from .loops import attaching
from .pythons import Python
from .seeding import Seeding
from .timing.targets import TARGETS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

    from .process import Process

# Where `Model` is defined: in Keras 3, then in the Keras 2 that older or legacy `tf.keras` stands for.
MODEL_MODULES = (
    "keras.src.models.model",
    "keras.src.engine.training",
    "keras.engine.training",
    "tf_keras.src.engine.training",
)
LOADER_MODULES = (
    "keras.src.saving.saving_api",
    "keras.saving.saving_api",
    "keras.saving.save",
    "tf_keras.src.saving.saving_api",
)
TORCHRUN_MODULE, ACCELERATE_MODULE = "torch.distributed.launcher.api", "accelerate.utils.launch"
SLURM_MODULES = ("lightning.fabric.plugins.environments.slurm", "lightning_fabric.plugins.environments.slurm")
TRACKER_MODULES = ("wandb", "tensorboard.summary.writer.event_file_writer", "tensorflow.python.ops.summary_ops_v2")


def install(exchange: str, seed: int) -> None:
    python = Python(exchange, seed)
    if python.is_pool_worker:  # of a Python that hands the hook on to the scripts that it starts
        return
    seeding = Seeding(python.own_seed())

    def process() -> Process:
        from .process import Process

        return Process.of(exchange, seeding, python)

    def hook_model(module: ModuleType) -> None:
        from .keras_fit import patch

        patch.hook_model(module.Model, process())

    def hook_loader(module: ModuleType) -> None:
        from .keras_fit import patch

        patch.hook_loader(module, process())

    def hook_lightning(module: ModuleType) -> None:
        from .trainers import lightning_patch

        lightning_patch.hook(module.__name__, process())

    def hook_trainer(module: ModuleType) -> None:
        from .trainers import trainer_patch

        trainer_patch.hook(module, process())

    def hook_launcher(module: ModuleType) -> None:
        from . import launchers

        if module.__name__ in SLURM_MODULES:
            launchers.hook_slurm_detection(module)
        elif module.__name__ == TORCHRUN_MODULE:
            launchers.hook_torchrun(module, exchange)
        else:
            launchers.hook_accelerate(module, exchange)

    def hook_tracker(module: ModuleType) -> None:
        from . import trackers

        trackers.hook(module, process)

    def hook_timing(module: ModuleType) -> None:
        from .timing import libraries

        libraries.hook(module)

    def watch_backward(module: ModuleType) -> None:
        from .loops import witness

        witness.watch_backward(module, process)

    def skip_hook(module: ModuleType) -> None:
        from . import dynamo

        dynamo.skip_hook()

    def tell_if_origin_unused() -> None:
        from . import origin_use

        origin_use.tell_if_unused(exchange, python)

    actions: dict[str, Callable[[ModuleType], None]] = {
        "random": seeding.seed_python,
        "numpy.random": seeding.seed_numpy,
        "torch": seeding.seed_torch,
        "tensorflow.python.framework.random_seed": seeding.tensorflow.attach,
        "tensorflow.python.data.ops.dataset_ops": seeding.seed_fixed_shuffles,
        "torch.autograd": watch_backward,
        "torch._dynamo": skip_hook,
        "transformers.trainer": hook_trainer,
        **dict.fromkeys(("lightning.pytorch", "pytorch_lightning"), hook_lightning),
        **dict.fromkeys(TRACKER_MODULES, hook_tracker),
        **dict.fromkeys(MODEL_MODULES, hook_model),
    }
    if "SLURM_NTASKS" in os.environ:
        actions.update(dict.fromkeys(SLURM_MODULES, hook_launcher))
    if "GPUPORTAL_NODE" in os.environ:
        actions.update(dict.fromkeys((TORCHRUN_MODULE, ACCELERATE_MODULE), hook_launcher))
    if "GPUPORTAL_START_FROM" in os.environ:
        actions.update(dict.fromkeys(LOADER_MODULES, hook_loader))
        atexit.register(tell_if_origin_unused)
    if "GPUPORTAL_HAS_MEMORY_BUDGET" in os.environ:
        from .recompute import unused

        atexit.register(unused.tell_if_unused, exchange, python)
    steps = {name: [action] for name, action in actions.items()}
    for name in TARGETS:
        steps.setdefault(name, []).append(hook_timing)
    finder = _Finder(steps, exchange)
    for name in list(finder.actions):
        if name in sys.modules:  # a .pth file got there first
            finder.act(sys.modules[name])
    sys.meta_path.insert(0, finder)
    attaching.attach(exchange, python, process)


class _Finder:
    def __init__(self, actions: dict[str, list[Callable[[ModuleType], None]]], exchange: str) -> None:
        self.actions = actions
        self._exchange = exchange
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another import hook may ask every finder, as this one does, and so come back here.
        if name not in self.actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def act(self, module: ModuleType) -> None:
        for action in self.actions.pop(module.__name__, ()):
            try:
                action(module)
            except Exception as error:
                from .report import Reporter

                Reporter.at(self._exchange).fault(f"The runner could not attach to {module.__name__}", error)


class _Loader:
    def __init__(self, loader: Any, finder: _Finder) -> None:
        self._loader = loader
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._finder.act(module)
