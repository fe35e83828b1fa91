"""Carry the random ops of traced functions, such as Keras 2's Dropout, across starts.

Such an op's kernel holds a Philox counter that nothing can read or set. It moves on by 256 for each number drawn, so we
count the numbers beside the op. The next start builds the op's stateless twin in its place, which takes the counter as
an input and draws the same numbers.
"""

from __future__ import annotations

import collections
import functools
import re
import sys
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import tf_graphs
from .tf_graphs import internal
from .tf_seeds import LARGEST_SEED, TfSeeds
from .wrapping import Method, wrap

TWINS = {
    "random_uniform": "stateless_random_uniform_v2",
    "random_uniform_int": "stateless_random_uniform_int_v2",
    "random_standard_normal": "stateless_random_normal_v2",
    "truncated_normal": "stateless_truncated_normal_v2",
}
PHILOX, STRIDE = 1, 256
# What these trace is exported, rewritten or instantiated again and again, and must not hold a counter.
FOREIGN_TRACERS = tuple(
    f"tensorflow.{name}." for name in ("lite", "python.data", "python.saved_model", "python.ops.parallel_for")
)
KERAS_TRAINER = "keras.src.backend.tensorflow.trainer"
_PASSING = re.compile(r"0x\w+|\d{10,}|name='[^']*'")  # addresses and names, which differ in the next start
_COUNTED = re.compile(r"gpuportal_draws_(\d+)")


class _Site:
    """One random op in one trace."""

    def __init__(self, name: str, seeds: list[int], drawn: int, is_shared: bool) -> None:
        self.name = name
        self.seeds = seeds
        self.is_shared = is_shared  # all kernels made from it draw from the one counter
        self.kernels: set[Any] = set()
        tf = sys.modules["tensorflow"]

        def create() -> Any:
            with tf.device("CPU:0"):
                return tf.Variable(drawn, dtype=tf.int64, trainable=False)

        with ThreadPoolExecutor(1) as elsewhere:  # out of sight of the trace's and the strategy's variable scopes
            self.count = elsewhere.submit(create).result()


class Kernels:
    """Those of one loop, or of one compiled model through all of its fit calls."""

    def __init__(self, seeds: TfSeeds, call: str) -> None:
        self.ran: list[Any] = []  # concrete functions, in the order of their first calls
        self.reads_data = False
        self._seeds = seeds
        self._call = call
        self._sites: dict[int, _Site] = {}
        self._names: collections.Counter[str] = collections.Counter()
        self._expected: dict[str, Any] = {}
        self._is_cleared = False  # since the counts in `_expected` were taken
        self._seen: weakref.WeakKeyDictionary[Any, list[_Site]] = weakref.WeakKeyDictionary()
        self._reasons: dict[str, None] = {}
        self._before = (seeds.strays, seeds.repeats)

    def watch(self) -> None:
        self._before = (self._seeds.strays, self._seeds.repeats)
        _hooks().current = self
        _hooks().watched.add(self)

    def release(self) -> None:
        self.ran.clear()
        if _hooks().current is self:
            _hooks().current = None

    def describe(self) -> dict[str, Any]:
        used = {site.name: [*site.seeds, int(site.count.numpy())] for site in self._sites.values()}
        return {**{name: self._saved(name) for name in self._expected}, **used}

    def expect(self, described: dict[str, Any]) -> None:
        """Before the functions are traced."""
        self._expected, self._is_cleared = dict(described), False

    def rewind(self) -> None:
        """Undo the draws of the steps that were run only to trace their functions."""
        self._is_cleared = False
        for site in self._sites.values():
            if site.name in self._expected:
                site.count.assign(self._expected[site.name][-1])

    def note_clear(self) -> None:
        self._is_cleared = True

    def _saved(self, name: str) -> Any:
        saved = self._expected.get(name)
        return [*saved[:2], 0] if saved and self._is_cleared and _is_scripts(saved) else saved

    def counters(self) -> list[Any]:
        return [site.count for site in self._sites.values()]

    def inexact(self) -> list[str]:
        reasons = list(self._reasons)
        names = [site.name for site in self._sites.values()]
        unclaimed = {_without_shapes(name) for name in self._expected if name not in names}
        if len(set(names)) < len(names) or any(len(s.kernels) > 1 and not s.is_shared for s in self._sites.values()):
            reasons.append("A tf.function that draws random numbers is called from several places, or made anew.")
        elif any(name not in self._expected and _without_shapes(name) in unclaimed for name in names):
            reasons.append("A tf.function that draws random numbers was traced for other shapes than before.")
        if self._seeds.strays > self._before[0]:
            reasons.append("tf.random is called eagerly without a seed, very often or in other threads.")
        if self._seeds.repeats > self._before[1]:
            reasons.append("tf.random is called eagerly with a seed argument, and keeps a count that cannot be saved.")
        return reasons

    def build(self, kind: str, original: Method, shape: Any, arguments: dict[str, Any]) -> Any:
        tf, graph = sys.modules["tensorflow"], _function_graph()
        signature = _PASSING.sub("", repr(getattr(graph, "structured_input_signature", None)))
        own = _hooks().graphs.setdefault(graph, [])
        name = f"{_phase()}{graph.name}/{len(own)}/{kind}@{zlib.crc32(signature.encode()):x}"
        self._names[name] += 1
        seeds = [arguments.pop("seed", None) or 0, arguments.pop("seed2", None) or 0]
        is_unseeded, saved = not any(seeds), self._saved(name)
        if saved:
            seeds = saved[:2]
        elif is_unseeded:
            seeds = [self._seeds.key, zlib.crc32(f"{self._call}/{name}/{self._names[name]}".encode()) + LARGEST_SEED]
        site = _Site(name, seeds, saved[2] if saved else 0, is_unseeded)
        own.append(site)
        label = f"gpuportal_draws_{_hooks().register(site)}"
        variables = internal("ops.gen_resource_variable_ops")
        if saved or is_unseeded:
            done = variables.read_variable_op(site.count.handle, tf.int64)
            counter = tf.bitcast(tf.stack([done * STRIDE, tf.constant(seeds[1], tf.int64)]), tf.uint64)
            twin = getattr(internal("ops.gen_stateless_random_ops_v2"), TWINS[kind])
            key = tf.bitcast(tf.constant(seeds[:1], tf.int64), tf.uint64)
            result = twin(shape, key=key, counter=counter, alg=PHILOX, **{**arguments, "name": label})
        else:
            result = original(shape, seed=seeds[0], seed2=seeds[1], **{**arguments, "name": label})
        variables.assign_add_variable_op(site.count.handle, tf.size(result, out_type=tf.int64))
        return result

    def note_call(self, function: Any) -> None:
        sites = self._seen.get(function)
        if sites is None:
            sites = self._seen[function] = self._inspect(function)
        if len(self.ran) < 8 and not any(function is each for each in self.ran):
            self.ran.append(function)
        if sites:
            # Under a tape, TensorFlow runs a copy of the function.
            is_taped = internal("pywrap_tfe").TFE_Py_TapeSetPossibleGradientTypes(function.captured_inputs)
            for place, site in enumerate(sites):
                site.kernels.add((id(function), place, is_taped))

    def _inspect(self, function: Any) -> list[_Site]:
        sites = []
        for node in tf_graphs.nodes(function):
            counted = _COUNTED.fullmatch(node.name.rpartition("/")[2])
            site = _hooks().sites.get(int(counted.group(1))) if counted else None
            if site:
                self._sites[id(site)] = site
                sites.append(site)
            elif tf_graphs.is_random(node):
                text = f"A traced function has the op {node.op}, whose random state cannot be saved."
                self._reasons[text] = None
            self.reads_data |= node.op.startswith(("IteratorGetNext", "ReduceDataset", "MultiDeviceIteratorGetNext"))
        return sites

    def note_fault(self, error: Exception) -> None:
        self._reasons[f"The runner could not follow TensorFlow's random ops ({type(error).__name__})."] = None


class _Hooks:
    def __init__(self) -> None:
        self.current: Kernels | None = None
        self.sites: weakref.WeakValueDictionary[int, _Site] = weakref.WeakValueDictionary()
        self.graphs: weakref.WeakKeyDictionary[Any, list[_Site]] = weakref.WeakKeyDictionary()
        self.watched: weakref.WeakSet[Kernels] = weakref.WeakSet()
        self._registered = 0
        self._is_eager = internal("eager.context").executing_eagerly
        for kind in TWINS:
            wrap(internal("ops.gen_random_ops"), kind, functools.partial(self._draw, kind))
        wrap(internal("eager.function").ConcreteFunction, "_call_flat", self._run)
        wrap(internal("pywrap_tfe"), "TFE_ContextClearCaches", self._clear)

    def register(self, site: _Site) -> int:
        self._registered += 1
        self.sites[self._registered] = site
        return self._registered

    def _draw(self, kind: str, original: Method, args: Any, kwargs: Any) -> Any:
        kernels = self.current
        if kernels and not self._is_eager() and _may_count():
            names = ("shape", "minval", "maxval") if kind == "random_uniform_int" else ("shape", "dtype")
            arguments = {**dict(zip((*names, "seed", "seed2", "name"), args)), **kwargs}
            try:
                return kernels.build(kind, original, arguments.pop("shape"), arguments)
            except Exception as error:  # if the fault is the script's, the original has the right words for it
                kernels.note_fault(error)
        return original(*args, **kwargs)

    def _run(self, original: Method, args: Any, kwargs: Any) -> Any:
        kernels = self.current
        if kernels and self._is_eager() and not args[0].graph.name.startswith("initialize_variables"):
            try:
                kernels.note_call(args[0])
            except Exception as error:
                kernels.note_fault(error)
        return original(*args, **kwargs)

    def _clear(self, original: Method, args: Any, kwargs: Any) -> Any:
        """`set_seed` and `clear_session` drop all kernels, so seeded ops begin their draws again."""
        try:
            with sys.modules["tensorflow"].init_scope():
                for site in list(self.sites.values()):
                    if _is_scripts(site.seeds):
                        site.count.assign(0)
            for kernels in self.watched:
                kernels.note_clear()
        except Exception as error:
            for kernels in self.watched:
                kernels.note_fault(error)
        return original(*args, **kwargs)


_hooks = functools.lru_cache(maxsize=1)(_Hooks)


def _function_graph() -> Any:
    graph = internal("framework.ops").get_default_graph()
    while getattr(graph, "is_control_flow_graph", False):
        graph = graph.outer_graph
    return graph


def _may_count() -> bool:
    """Under XLA, the ops ignore their seeds."""
    ops = internal("framework.ops")
    if not (ops.inside_function() and ops.executing_eagerly_outside_functions()):
        return False
    if internal("ops.control_flow_util").GraphOrParentsInXlaContext(ops.get_default_graph()):
        return False
    frame: Any = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(FOREIGN_TRACERS):
        frame = frame.f_back
    return frame is None


def _phase() -> str:
    """Keras 3 traces its train and test steps under one name."""
    frame: Any = sys._getframe()
    while frame and not (frame.f_code.co_name == "evaluate" and frame.f_globals.get("__name__") == KERAS_TRAINER):
        frame = frame.f_back
    return "test/" if frame else ""


def _is_scripts(seeds: list[int]) -> bool:
    """TensorFlow keeps a script's seeds below those that we make up."""
    return seeds[1] < LARGEST_SEED or not seeds[0]


def _without_shapes(name: str) -> str:
    return name.rpartition("@")[0]
