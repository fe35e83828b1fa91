"""What is recorded about one object, and the graph of such records."""

from __future__ import annotations

from typing import Any, Iterator

PLAIN = frozenset({type(None), bool, int, float, complex})
CLASS = "__class__"
POOL = "<pool>"
ROOT = 0
_SILENT = ("_modules", "_parameters", "_buffers")  # PyTorch shows their entries as attributes


class Ref(int):
    """The number of another node. Every other value in a node is an atom: immutable, and stored as it is."""

    __slots__ = ()


class Live:
    """In a plan, an object of the new process that stays as it is."""

    __slots__ = ("target",)

    def __init__(self, target: Any) -> None:
        self.target = target


class Node:
    """As a kind reads it, `attrs` and `items` hold the objects themselves. In a graph they hold atoms and Refs."""

    __slots__ = ("attrs", "data", "digest", "items", "keyed", "kind", "meta", "recipe", "size", "title")

    def __init__(
        self,
        attrs: dict[str, Any] | None = None,
        items: list[Any] | None = None,
        meta: Any = None,
        digest: Any = None,
        size: int = 0,
    ) -> None:
        self.kind = ""
        self.title = ""  # the name of the class
        self.attrs = attrs or {}
        self.items = items or []
        self.keyed = False  # the items are all keys, then all values
        self.meta = meta  # such as a shape
        self.digest = digest  # of the bytes that the object holds, if any
        self.size = size
        self.data: Any = None  # those bytes, unless the new process is expected to have them
        self.recipe: Any = None  # what else it takes to make the object; never compared

    def __getstate__(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in Node.__slots__])

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        for name, value in zip(Node.__slots__, state):
            setattr(self, name, value)

    def copy(self) -> Node:
        twin = Node()
        twin.__setstate__(self.__getstate__())
        return twin

    def item_label(self, position: int) -> Any:
        half = len(self.items) // 2
        if self.keyed and position >= half:
            key = self.items[position - half]
            if type(key) in (str, int):
                return (key,)
        return position

    def edges(self) -> Iterator[tuple[Any, Any]]:
        """Labels are a string for an attribute, `(key,)` for a dictionary's value, else a position."""
        yield from self.attrs.items()
        for position, value in enumerate(self.items):
            yield self.item_label(position), value

    def refs(self) -> list[Ref]:
        return [value for part in (self.attrs.values(), self.items) for value in part if type(value) is Ref]

    def equals(self, other: Node) -> bool:
        return (
            self.kind == other.kind
            and self.digest == other.digest
            and self.meta == other.meta
            and self.attrs.keys() == other.attrs.keys()
            and all(same(value, other.attrs[name]) for name, value in self.attrs.items())
            and all_same(self.items, other.items)
        )


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.parents: dict[int, tuple[int, Any]] = {}  # the holder and label by which each node was first reached

    def labels(self, number: int) -> list[Any]:
        labels = []
        while number in self.parents:
            number, label = self.parents[number]
            labels.append(label)
        return labels[::-1]

    def path(self, number: int, *more: Any) -> str:
        """Such as `optimizer.param_groups[0]['lr']`. Labels in angle brackets are not the user's, and are left out."""
        text, silent = "", False
        for label in [*self.labels(number), *more]:
            if isinstance(label, str):
                if not label.startswith("<") and label not in _SILENT and label != "_value":
                    text += "." + label
            elif isinstance(label, tuple):
                text += f".{label[0]}" if silent else f"[{label[0]!r}]"
            else:
                text += f"[{label}]"
            silent = label in _SILENT
        return text.lstrip(".") or "the script"

    def reach(self, starts: list[int]) -> set[int]:
        found, stack = set(starts), list(starts)
        while stack:
            for ref in self.nodes[stack.pop()].refs():
                if ref not in found:
                    found.add(ref)
                    stack.append(ref)
        return found

    def holders(self) -> dict[int, list[int]]:
        holders: dict[int, list[int]] = {}
        for number, node in self.nodes.items():
            for ref in node.refs():
                holders.setdefault(ref, []).append(number)
        return holders

    def leading_to(self, targets: set[int]) -> set[int]:
        holders, found, stack = self.holders(), set(targets), list(targets)
        while stack:
            for holder in holders.get(stack.pop(), ()):
                if holder not in found:
                    found.add(holder)
                    stack.append(holder)
        return found


def same(one: Any, other: Any) -> bool:
    """For atoms and Refs. Unlike `==`, it tells 1 from 1.0 and 0.0 from -0.0, and takes NaN for itself."""
    if one is other:
        return True
    cls = type(one)
    if cls is not type(other):
        return False
    if cls is tuple:
        return all_same(one, other)
    if cls is float or cls is complex:
        return repr(one) == repr(other)
    if cls.__module__ == "numpy" and hasattr(one, "tobytes"):
        return bool(one.dtype == other.dtype and one.tobytes() == other.tobytes())
    return bool(one == other) or repr(one) == repr(other)


def all_same(ones: Any, others: Any) -> bool:
    return len(ones) == len(others) and all(map(same, ones, others))
