"""Data without a framework: long text, buffers, pools, generators of random numbers, tables and state_dicts."""

from __future__ import annotations

import io
import pickle
import random
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import digests
from ..errors import Obstacle
from ..nodes import CLASS, POOL, Node
from ..pools import Pool
from .base import Kind, attributes, set_attributes

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader


class Member(NamedTuple):
    pool: Pool
    position: int


class Data(Kind):
    has_data = True

    def dump(self, value: Any) -> Any:
        return pickle.dumps(value, 4)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return pickle.loads(node.data)


class Text(Data):
    in_place = has_identity = False

    def read(self, value: Any, reader: Reader) -> Node:
        def measure() -> Any:
            is_text = type(value) is str
            return value, digests.of_text(reader.place.anonymous(value)) if is_text else digests.crc32(value)

        return Node(digest=reader.once(id(value), measure)[1], size=len(value))

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return rebuild.move.translate(super().make(node, rebuild))


class Buffer(Data):
    """A bytearray or an array.array."""

    def read(self, value: Any, reader: Reader) -> Node:
        with memoryview(value) as view:
            return Node(meta=view.format, digest=digests.crc32(view), size=view.nbytes)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        value[:] = self.make(node, rebuild)


class Pooled(Data):
    in_place = has_identity = False

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(digest=value.digest, size=value.size if value.built_in else sys.maxsize)

    def dump(self, value: Any) -> Any:
        return super().dump(value.items)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return Pool(rebuild.move.translate(super().make(node, rebuild)), rebuild.reader)


class PoolMember(Kind):
    in_place = has_identity = False

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({POOL: value.pool}, meta=value.position)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return rebuild.value(node.attrs[POOL]).members[node.meta]


class PythonRandom(Data):
    def read(self, value: Any, reader: Reader) -> Node:
        state = self.dump(value)
        return Node(attributes(value), digest=digests.crc32(state), size=len(state))

    def dump(self, value: Any) -> Any:
        return super().dump(random.Random.getstate(value))

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return random.Random.__new__(rebuild.value(node.attrs[CLASS]))

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        random.Random.setstate(value, pickle.loads(node.data))
        set_attributes(value, rebuild.attrs(node), attributes(value))


class Picture(Data):
    """A PIL image. One that was opened from a file is not decoded for the asking."""

    in_place = False

    def read(self, value: Any, reader: Reader) -> Node:
        pixels = None if getattr(value, "tile", None) else digests.crc32(value.tobytes())
        return Node(meta=(value.mode, value.size), digest=pixels or 0, size=4 * value.size[0] * value.size[1])

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        pool.note([(value.mode, value.size) for value in group])
        pool.note([getattr(v, "filename", "").rpartition("/")[2] or digests.crc32(v.tobytes()) for v in group])
        return []


def _is_array(value: Any) -> bool:
    return type(value).__name__ == "ndarray"


class Table(Data):
    """A pandas DataFrame, Series or Index. Their insides hold caches, so they are taken whole."""

    in_place = False

    def read(self, value: Any, reader: Reader) -> Node:
        manager = getattr(value, "_mgr", None)
        parts = [value] if manager is None else [*manager.axes, *(block.values for block in manager.blocks)]
        # Hashing text is slow. The addresses of the strings show whether it must be done again.
        arrays = [self._backing(part) for part in parts]
        marks = tuple(digests.checksum(each.tobytes("A")) if _is_array(each) else id(each) for each in arrays)

        def measure() -> tuple[Any, int, int]:
            # Whatever an address stands for is kept alive, so that nothing else can take it.
            kept = [each.copy() if each.dtype.hasobject else None for each in filter(_is_array, arrays)]
            return ((value, arrays, kept), *self._measure(value, reader))

        _, digest, size = reader.once((id(value), marks), measure)
        return Node(meta=value.shape, digest=digest, size=size)

    def _backing(self, part: Any) -> Any:
        if hasattr(part, "get_loc"):  # an index never changes
            return part
        for name in ("_pa_array", "_ndarray"):
            if hasattr(part, name):
                return getattr(part, name)
        return part if hasattr(part, "strides") else sys.modules["numpy"].frombuffer(pickle.dumps(part, 4), "u1")

    def _measure(self, value: Any, reader: Reader) -> tuple[int, int]:
        columns = [value.iloc[:, position] for position in range(value.shape[1])] if value.ndim == 2 else [value]
        digest = size = 0
        for column in [*columns, *getattr(value, "axes", ())]:
            array = column.to_numpy()
            if array.dtype.hasobject:
                content = reader.place.anonymous("\0".join(map(str, array))).encode("utf-8", "surrogatepass")
            else:
                content = array.tobytes()
            digest, size = digests.crc32(content, digests.of_text(str(column.dtype), digest)), size + len(content)
        return digest, size

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        value = super().make(node, rebuild)
        for position in range(value.shape[1]) if value.ndim == 2 else [None]:
            column = value if position is None else value.iloc[:, position]
            cells = column.tolist() if column.dtype.kind == "O" else []
            moved = [rebuild.move.translate(cell) if type(cell) is str else cell for cell in cells]
            if any(type(cell) is str and cell != other for cell, other in zip(cells, moved)):
                value.iloc[slice(None) if position is None else (slice(None), position)] = moved
        return value


class Arrow(Data):
    """A pyarrow Table, such as the rows or the shuffled indices of a Hugging Face data set. It never changes."""

    in_place = False

    def read(self, value: Any, reader: Reader) -> Node:
        def measure() -> tuple[Any, str, int]:
            # It may be a mapped file far larger than memory, so only some rows are compared.
            rows = [value.slice(at, 1).to_pydict() for at in range(0, len(value), max(1, len(value) // 64))]
            return value, reader.place.anonymous(repr(rows)), value.nbytes

        _, rows, size = reader.once(id(value), measure)
        return Node(meta=value.shape, digest=digests.of_text(rows), size=size)


class StateDict(Data):
    """The user's way out: a named object that cannot be walked is asked for its state."""

    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(digest=digests.of_text(repr(self._outline(value.state_dict(), reader))))

    def _outline(self, value: Any, reader: Reader) -> Any:
        if reader.is_atom(value):
            return reader.place.anonymous(repr(value))
        if hasattr(value, "detach") and hasattr(value, "is_sparse"):
            value = value.detach().to_dense() if value.is_sparse else value.detach()
            value = value.clone(memory_format=sys.modules["torch"].contiguous_format)
        elif type(value).__name__ == "ndarray":
            value = value.copy()
        node = reader.read(value)
        items = [self._outline(item, reader) for item in node.items]
        attrs = {name: self._outline(item, reader) for name, item in node.attrs.items() if name != CLASS}
        return node.meta, node.digest, sorted(attrs.items()), sorted(items, key=repr) if type(value) is set else items

    def dump(self, value: Any) -> Any:
        torch, buffer = sys.modules.get("torch"), io.BytesIO()
        try:
            (torch.save if torch else pickle.dump)(value.state_dict(), buffer)
        except Exception as error:
            raise Obstacle(f"has a state_dict that cannot be stored ({error})") from None
        return (b"T" if torch else b"P") + buffer.getvalue()

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        buffer = io.BytesIO(node.data)
        if buffer.read(1) == b"P":
            value.load_state_dict(pickle.load(buffer))
            return
        import inspect

        import torch

        options = {"weights_only": False} if "weights_only" in inspect.signature(torch.load).parameters else {}
        value.load_state_dict(torch.load(io.BytesIO(buffer.read()), **options))
