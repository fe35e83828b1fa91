"""Which kind a class belongs to. None means that its instances are atoms."""

from __future__ import annotations

import collections
import enum
import io
import random
import sys
import types
import weakref
from pathlib import PurePath

from ..nodes import PLAIN
from ..place import Place
from ..pools import Pool
from . import arrays, code, data, flow, generators, handles, loaders, objects, roots, tensors
from .base import KINDS, Kind, inherits, is_pure

_ATOMS = {
    "builtins": ("range", "ellipsis", "NotImplementedType"),
    "datetime": ("date", "time", "datetime", "timedelta", "timezone"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "re": ("Pattern",),
    "time": ("struct_time",),
    "uuid": ("UUID",),
    "torch": ("dtype", "device", "Size", "layout"),
    "tensorflow.python.framework.dtypes": ("DType",),
    "pandas": ("Timestamp", "Timedelta"),
    "pandas._libs.tslibs.timestamps": ("Timestamp",),
}
_EXACT: dict[type, type[Kind]] = {
    str: data.Text,
    bytes: data.Text,
    bytearray: data.Buffer,
    Pool: data.Pooled,
    data.Member: data.PoolMember,
    code.Variables: code.Namespace,
    roots.Roots: roots.Root,
    roots.GivenObjects: roots.Given,
    tensors.Storage: tensors.Memory,
    handles.Inert: handles.Handle,
    types.FunctionType: code.Function,
    types.MethodType: code.Method,
    types.BuiltinFunctionType: code.Method,
    types.MethodWrapperType: code.Method,
    types.MethodDescriptorType: code.Named,
    types.WrapperDescriptorType: code.Named,
    types.GeneratorType: generators.Suspended,
    types.MappingProxyType: objects.View,
    types.SimpleNamespace: objects.Instance,
    weakref.ref: objects.WeakReference,
    weakref.ProxyType: objects.WeakReference,
    weakref.CallableProxyType: objects.WeakReference,
    type(sys.version_info): handles.Handle,
    io.StringIO: objects.Reduced,
    io.BytesIO: objects.Reduced,
    random.SystemRandom: handles.Handle,
}
_CONTAINERS = (
    (collections.OrderedDict, objects.OrderedDict),
    (collections.defaultdict, objects.DefaultDict),
    (dict, objects.Dict),
    (list, objects.List),
    (collections.deque, objects.Deque),
    (set, objects.Set),
    (frozenset, objects.FrozenSet),
    (tuple, objects.Tuple),
)
_MIXINS = ("typing", "typing_extensions", "os")  # inheriting from these says nothing
_STATELESS = ("traceback", "frame", "code", "property", "Match", "finfo", "iinfo", "memory_format", "Struct")
# By the package and the name of any base class. The first that fits counts.
_BY_BASE: tuple[tuple[str | tuple[str, ...], tuple[str, ...], type[Kind]], ...] = (
    ("builtins", ("cell",), code.Cell),
    ("builtins", ("dict_keys", "dict_values", "dict_items"), objects.View),
    ("array", ("array",), data.Buffer),
    ("functools", ("_lru_cache_wrapper",), handles.Wrapper),
    ("numpy", ("vectorize",), handles.Wrapper),
    ("_thread", ("_local",), objects.ThreadLocal),
    ("absl", ("FlagValues",), objects.Flags),
    ("pyarrow", ("Table",), data.Arrow),
    ("argparse", ("Namespace",), objects.Instance),
    ("_csv", ("writer", "Writer", "Dialect"), handles.Handle),
    (("builtins", "re", "_sre", "numpy", "torch", "_struct"), _STATELESS, handles.Handle),
    # Another thread or process is at the other end of these, with state of its own.
    (("queue", "_queue", "multiprocessing"), ("Queue", "SimpleQueue", "Connection", "BaseProxy"), handles.Unknown),
    ("numpy", ("ndarray",), arrays.Array),
    ("numpy", ("RandomState", "BitGenerator"), arrays.NumpyRandom),
    ("numpy", ("Generator",), arrays.NumpyGenerator),
    ("numpy", ("ufunc", "_ArrayFunctionDispatcher"), code.Named),
    ("numpy", ("NpzFile",), handles.Handle),
    ("pandas", ("DataFrame", "Series", "Index"), data.Table),
    ("PIL", ("Image",), data.Picture),
    ("cv2", ("CascadeClassifier", "CLAHE", "VideoWriter"), handles.Handle),
    ("torch", ("Tensor",), tensors.Tensor),
    ("torch", ("Generator",), tensors.TorchRandom),
    ("torch", ("DistributedDataParallel",), tensors.Parallel),
    ("torch.jit", ("ScriptModule",), tensors.Scripted),
    ("torch", ("ScriptFunction", "Stream", "Event", "_CudaDeviceProperties"), handles.Handle),
    ("torch.nn", ("Module",), objects.Instance),
    ("torch", ("DataLoader",), loaders.Loader),
    ("torch", ("_BaseDataLoaderIter",), loaders.Batches),
    ("tensorflow", ("EagerTensor",), flow.Constant),
    (flow.KERAS, ("Variable", "KerasVariable", "SeedGenerator", "RandomGenerator"), flow.Tracked),
    ("tensorflow", ("Variable",), flow.Variable),
    (flow.KERAS, ("KerasTensor",), handles.Handle),
    ("tensorflow.python.framework", ("Tensor", "Graph", "Operation"), handles.Handle),
    ("tensorflow", ("InitializableLookupTableBase", "StaticVocabularyTable"), handles.Handle),
    ("tensorflow", ("OwnedIterator",), flow.Cursor),
    ("tensorflow", ("NumpyIterator", "_NumpyIterator"), objects.Instance),
    ("tensorflow", ("DistributedIteratorBase",), handles.Unknown),
    ("tensorflow", ("DatasetV2",), flow.Pipeline),
    ("tensorflow", ("Function",), handles.Wrapper),
    ("tensorflow", ("ListWrapper", "_DictWrapper", "_TupleWrapper"), flow.TrackedList),
    (flow.KERAS, ("BaseOptimizer", "_BaseOptimizer", "OptimizerV2"), flow.Optimizer),
    (flow.KERAS, ("Layer", "Metric"), flow.Layer),
    ("tensorflow", ("AutoTrackable",), flow.Tracked),
    ("tensorflow", ("TensorShape",), objects.Reduced),
)


def choose(cls: type, place: Place) -> Kind | None:
    if cls in PLAIN or cls.__name__ in _ATOMS.get(cls.__module__, ()) or issubclass(cls, PurePath):
        return None
    if inherits(cls, "numpy", "generic", "dtype") and not inherits(cls, "numpy", "void"):
        return None
    return KINDS[_choose(cls, place).name]


def _choose(cls: type, place: Place) -> type[Kind]:
    if cls in _EXACT:
        return _EXACT[cls]
    for base, kind in ((type, code.Class), (types.ModuleType, code.Module), (enum.Enum, code.Named)):
        if issubclass(cls, base):
            return kind
    if cls.__name__ in ("cython_function_or_method", "fused_cython_function"):
        return code.Named
    if issubclass(cls, random.Random):
        return data.PythonRandom
    for package, names, listed in _BY_BASE:
        if inherits(cls, package, *names):
            return listed
    for container, holder in _CONTAINERS:
        # Tuples that C code defines, such as the result of `torch.max`, refuse `tuple.__new__`.
        if issubclass(cls, container) and is_pure(cls, container) and not hasattr(cls, "n_sequence_fields"):
            return holder
    is_users = place.owns_module(cls.__module__)
    if issubclass(cls, io.IOBase) and not is_users:
        return handles.File
    if inherits(cls, "tqdm", "tqdm") and not is_users:
        return handles.Bar
    bases = [base for base in cls.__mro__ if base is cls or base.__module__ not in _MIXINS]
    if any(handles.is_handle_module(str(base.__module__)) and not place.owns_module(base.__module__) for base in bases):
        return objects.Partly if is_users else handles.Handle
    return objects.Instance if is_pure(cls) else objects.Reduced
