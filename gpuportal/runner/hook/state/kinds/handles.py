"""Objects that stand for something outside training: they are left as the new process made them."""

from __future__ import annotations

import gc
import io
import os
import sys
from typing import TYPE_CHECKING, Any

from ..errors import Obstacle
from ..nodes import Node
from .base import KINDS, Kind, dict_of, inherits

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader

# One that the loop made is replaced by a stand-in: it shows or measures something, and the next epoch makes another.
_DISPLAYS = """
    tqdm rich progressbar alive_progress fastprogress matplotlib mpl_toolkits seaborn plotly IPython traceback
    torch.cuda.streams torch.profiler torch.autograd.profiler tensorflow.python.eager.backprop
    keras.src.utils.progbar keras.utils.generic_utils
"""
_OTHERS = """
    logging loguru absl warnings typing typing_extensions __future__ argparse optparse click typer gettext codecs
    threading _thread concurrent asyncio subprocess signal selectors tempfile cProfile _lsprof psutil pynvml os posix
    multiprocessing.pool multiprocessing.context multiprocessing.synchronize multiprocessing.process joblib
    zipfile tarfile gzip bz2 lzma sqlite3 h5py lmdb zarr netCDF4 pyarrow requests urllib3 http boto3 botocore
    tensorboard tensorboardX wandb mlflow comet_ml neptune clearml aim visdom codecarbon accelerate.tracking
    tokenizers sentencepiece tiktoken regex spacy numba triton _gpuportal_runner gpuportal
    torch.utils.tensorboard torch._dynamo torch._inductor torch._ops torch.fx.graph torch.fx.node torch.library
    torch.distributed.distributed_c10d torch.distributed.device_mesh torch._C._distributed_c10d torch.backends
    tensorflow.python.data tensorflow.python.distribute tensorflow.python.framework.func_graph
    tensorflow.python.eager.polymorphic_function tensorflow.python.eager.def_function tensorflow.python.eager.function
    tensorflow.python.eager.context tensorflow.python.ops.summary_ops_v2 tensorflow.python.util.tf_decorator
    tensorflow.python.util.lazy_loader tensorflow.python.checkpoint.checkpoint_management
    tensorflow.python.training.checkpoint_management keras.src.utils.tracking
"""
_DISPLAY_PREFIXES = tuple(name + "." for name in _DISPLAYS.split())
_PREFIXES = _DISPLAY_PREFIXES + tuple(name + "." for name in _OTHERS.split())


def is_handle_module(name: str) -> bool:
    return (name + ".").startswith(_PREFIXES)


class Inert:
    """Stands in for a closed file, a progress bar or a figure of an epoch that ran in an earlier process."""

    closed = True

    def __getattr__(self, name: str) -> Inert:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Inert:
        return self


class Handle(Kind):
    needs_recipe = True
    has_identity = False

    def recipe(self, value: Any, reader: Reader) -> Any:
        cls = type(value)
        if inherits(cls, "logging", "Logger"):
            return "logger", value.name
        if inherits(cls, "_thread", "lock", "RLock"):
            return "lock", cls.__name__
        if inherits(cls, "keras", "Tracker"):
            return "nothing", None  # Keras makes its own when it builds the layer, and its lists work without one
        if cls is Inert or self._is_harmless(value):
            return "inert", None
        if cls.__name__ == "SummaryWriter" and cls.__module__.startswith(("torch.", "tensorboardX.")):
            return "board", (cls.__module__, dict_of(value).get("log_dir") or value.logdir)
        return super().recipe(value, reader)

    def _is_harmless(self, value: Any) -> bool:
        cls = type(value)
        if any((str(base.__module__) + ".").startswith(_DISPLAY_PREFIXES) for base in cls.__mro__):
            return True
        if cls.__module__ == "_csv":
            files = [getattr(held, "__self__", None) for held in gc.get_referents(value)]
            return any(isinstance(file, io.IOBase) and file.closed for file in files)
        if inherits(cls, ("numpy", "zipfile"), "NpzFile", "ZipFile"):
            return value.zip is None if hasattr(value, "zip") else value.fp is None
        if inherits(cls, "tarfile", "TarFile"):
            return bool(value.closed)
        if inherits(cls, "h5py", "HLObject"):
            return not value  # true while its file is open
        if inherits(cls, "threading", "Thread"):
            return not value.is_alive()
        if inherits(cls, "concurrent", "Executor"):
            return bool(dict_of(value).get("_shutdown") or dict_of(value).get("_shutdown_thread"))
        if inherits(cls, "multiprocessing", "Pool"):
            return dict_of(value).get("_state") not in (0, "RUN")
        symbolic = ("SymbolicTensor", "KerasTensor", "Tensor")
        finished = ("traceback", "frame", "CompletedProcess", "stat_result", "Match")
        if inherits(cls, "wandb", "Image", "Histogram", "Audio", "Video"):
            return True
        return cls.__name__ in finished or inherits(cls, ("tensorflow", "keras"), *symbolic)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        how, name = node.recipe
        if how == "logger":
            import logging

            return logging.getLogger(None if name == "root" else name)
        if how == "board":
            import importlib

            return importlib.import_module(name[0]).SummaryWriter(rebuild.move.translate(name[1]))
        if how == "lock":
            import threading

            return threading.RLock() if name == "RLock" else threading.Lock()
        return None if how == "nothing" else Inert()


class Bar(Kind):
    """A tqdm bar from before the loop that the script moves by hand. Its count may be the script's only one."""

    def refine(self, value: Any, reader: Reader) -> Kind:
        own, key = dict_of(value), ("bar", id(value))
        if reader.passing is reader.lasting and own.get("iterable") is None and "n" in own:
            reader.lasting[key] = value
        return self if key in reader.lasting else KINDS["Handle"]

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({"n": value.n})

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        raise Obstacle("was a progress bar when the loop began, and this time there is none")

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        value.n = value.last_print_n = value.initial = rebuild.attrs(node)["n"]


class Wrapper(Kind):
    """A compiled or cached function. The function inside may hold state in its closure."""

    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        own = dict_of(value)
        return Node({"<function>": own.get("_python_function") or own.get("__wrapped__") or own.get("pyfunc")})


def _is_on_disk(file: Any) -> bool:
    raw = getattr(file, "buffer", file)
    return type(getattr(raw, "raw", raw)) is io.FileIO and isinstance(file.name, (str, os.PathLike))


class File(Handle):
    """What a file holds is restored with the working folder. Only a reader's position is state."""

    def refine(self, value: Any, reader: Reader) -> Kind:
        try:
            is_input = not value.closed and value.readable() and not value.writable() and value.seekable()
        except (OSError, ValueError, AttributeError):
            return self
        return KINDS["Input"] if is_input and value is not sys.stdin else self

    def recipe(self, value: Any, reader: Reader) -> Any:
        if value.closed:
            return "inert", None
        for name in ("stdout", "stderr"):
            if value is getattr(sys, name):
                return "stream", name
        if _is_on_disk(value) and value.writable() and not value.readable():
            return "append", (os.path.realpath(value.name), getattr(value, "encoding", None))
        return super().recipe(value, reader)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        how, detail = node.recipe
        if how == "append":
            path, encoding = rebuild.move.translate(detail)
            return open(path, "a" if encoding else "ab", encoding=encoding)  # noqa: PTH123
        return getattr(sys, detail) if how == "stream" else Inert()


class Input(Kind):
    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        try:
            return Node(meta=value.tell())
        except OSError:
            raise Obstacle("is a file that is being read line by line") from None

    def recipe(self, value: Any, reader: Reader) -> Any:
        if not _is_on_disk(value):
            return super().recipe(value, reader)
        return os.path.realpath(value.name), getattr(value, "encoding", None)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        path, encoding = rebuild.move.translate(node.recipe)
        return open(path, "r" if encoding else "rb", encoding=encoding)  # noqa: PTH123

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        value.seek(node.meta)


class Unknown(Handle):
    """Its state cannot be read. It is an obstacle unless the loop has no way to reach it."""

    def read(self, value: Any, reader: Reader) -> Node:
        raise Obstacle(f"is a {type(value).__name__}, whose state cannot be read")

    def recipe(self, value: Any, reader: Reader) -> Any:
        return "inert", None
