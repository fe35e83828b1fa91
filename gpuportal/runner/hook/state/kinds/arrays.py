"""NumPy's arrays and generators."""

from __future__ import annotations

import mmap
import pickle
import sys
from typing import TYPE_CHECKING, Any

from .. import digests
from ..nodes import CLASS, Node
from ..pools import NotPlain, Pool
from .base import KINDS, Kind, attributes, inherits, set_attributes
from .data import Data

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader

BASE = "<base>"


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def extent(array: Any) -> tuple[int, int]:
    """The first byte that the array covers, and how many."""
    start = address(array)
    if array.flags.forc or not array.size:
        return start, array.nbytes
    spans = [(length - 1) * stride for length, stride in zip(array.shape, array.strides)]
    return start + sum(span for span in spans if span < 0), sum(map(abs, spans)) + array.itemsize


def bytes_of(array: Any) -> memoryview:
    return digests.memory(*extent(array))


def _owner(array: Any) -> Any:
    """The last array or tensor in the chain of views."""
    ndarray, owner, base = sys.modules["numpy"].ndarray, array, array.base
    while base is not None:
        if inherits(type(base), "torch", "Tensor"):
            return base
        if isinstance(base, ndarray):
            owner = base
        base = getattr(base, "base", None)
    return owner


def _own_attributes(array: Any) -> dict[str, Any]:
    return {} if type(array).__name__ in ("ndarray", "memmap") else attributes(array)


def _layout(array: Any, start: int) -> tuple[Any, ...]:
    strides = None if array.flags.c_contiguous else array.strides
    return array.shape, array.dtype, strides, address(array) - start if array.size else 0


def _over(memory: Any, node: Node, rebuild: Rebuild) -> Any:
    shape, dtype, strides, offset = node.meta
    return _with_class(sys.modules["numpy"].ndarray(shape, dtype, memory, offset, strides), node, rebuild)


def _with_class(array: Any, node: Node, rebuild: Rebuild) -> Any:
    return array.view(rebuild.value(node.attrs[CLASS])) if CLASS in node.attrs else array


class _Borrowed:
    """Lends NumPy the bytes of another array or a tensor, and keeps their owner alive."""

    def __init__(self, base: Any, start: int, size: int) -> None:
        self.base = base
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (start, False)}


def borrow(base: Any, start: int, size: int) -> Any:
    return sys.modules["numpy"].asarray(_Borrowed(base, start, size))


class Array(Data):
    """An array that owns its memory, or has it from something that is neither an array nor a tensor."""

    def refine(self, value: Any, reader: Reader) -> Kind:
        if value.dtype.hasobject:
            return KINDS["ObjectArray"]
        return self if value.base is None or _owner(value) is value else KINDS["ArrayView"]

    def read(self, value: Any, reader: Reader) -> Node:
        start, size = extent(value)
        is_a_file = isinstance(value.base, mmap.mmap) and not value.flags.writeable
        digest = (digests.sampled if is_a_file else digests.checksum)(digests.memory(start, size))
        node = Node(_own_attributes(value), meta=_layout(value, start), digest=digest, size=size)
        node.recipe = value.base is not None and not value.flags.writeable  # bytes, or a file that is mapped
        return node

    def dump(self, value: Any) -> Any:
        return bytes(bytes_of(value))

    def fits(self, present: Node, wanted: Node) -> bool:
        return bool(present.meta == wanted.meta and (present.digest == wanted.digest or not present.recipe))

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        import numpy

        shape, dtype, strides, _ = node.meta
        if strides is None:
            return _with_class(numpy.empty(shape, dtype), node, rebuild)
        return _over(bytearray(node.size), node, rebuild)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        if node.data is not None and (value.base is None or value.flags.writeable):
            bytes_of(value)[:] = node.data
        set_attributes(value, rebuild.attrs(node), _own_attributes(value))

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        if any(array.dtype.hasobject for array in group):
            raise NotPlain
        pool.note([(array.shape, array.dtype.str) for array in group])
        whole = [array for array in group if array.flags.c_contiguous and array.dtype.kind not in "mM"]
        others = [array for array in group if not array.flags.c_contiguous or array.dtype.kind in "mM"]
        pool.note(pool.watch(lambda: [*map(digests.crc32, whole), *(digests.crc32(a.tobytes()) for a in others)]))
        return []


class ArrayView(Kind):
    in_place = False
    pool = Array.pool

    def read(self, value: Any, reader: Reader) -> Node:
        owner = _owner(value)
        if hasattr(owner, "data_ptr"):
            from .tensors import memory_of

            owner = memory_of(owner, reader)
        return Node({**_own_attributes(value), BASE: owner}, meta=_layout(value, self._extent(owner)[0]))

    def _extent(self, owner: Any) -> tuple[int, int]:
        return extent(owner) if hasattr(owner, "strides") else owner.extent()

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        owner = rebuild.value(node.attrs[BASE])
        is_array = hasattr(owner, "strides")
        view = _over(borrow(owner if is_array else owner.flat(), *self._extent(owner)), node, rebuild)
        if is_array and not owner.flags.writeable:
            view.flags.writeable = False
        set_attributes(view, rebuild.attrs(node), {})
        return view


class ObjectArray(Kind):
    poolable = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(items=value.ravel().tolist(), meta=(value.shape, value.dtype))

    def fits(self, present: Node, wanted: Node) -> bool:
        return bool(present.meta == wanted.meta)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        import numpy

        return numpy.empty(*node.meta)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        for index, item in zip(sys.modules["numpy"].ndindex(value.shape), rebuild.items(node)):
            value[index] = item


class NumpyRandom(Data):
    """A RandomState or a bit generator."""

    def read(self, value: Any, reader: Reader) -> Node:
        state = value.get_state(legacy=False) if hasattr(value, "get_state") else value.state
        return Node(meta=self._spawned(value), digest=digests.of_text(repr(self._listed(state))), size=2600)

    def _listed(self, state: Any) -> Any:
        if isinstance(state, dict):
            return [self._listed(item) for item in state.values()]
        return state.tobytes() if hasattr(state, "tobytes") else state

    def _spawned(self, value: Any) -> int:
        return int(getattr(getattr(value, "_seed_seq", None), "n_children_spawned", 0))

    def dump(self, value: Any) -> Any:
        return super().dump((value, getattr(value, "_seed_seq", None)))

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        saved, seeds = pickle.loads(node.data)
        return saved if seeds is None else type(saved)(seeds)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        saved, _ = pickle.loads(node.data)
        if hasattr(value, "set_state"):
            value.set_state(saved.get_state(legacy=False))
            return
        value.state = saved.state
        if node.meta > self._spawned(value):
            value._seed_seq.spawn(node.meta - self._spawned(value))


class NumpyGenerator(Kind):
    in_place = False

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({"<bits>": value.bit_generator})

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        import numpy

        return numpy.random.Generator(rebuild.value(node.attrs["<bits>"]))
