"""Instances and containers."""

from __future__ import annotations

import builtins
import collections
import contextlib
import copyreg
import importlib
import operator
import sys
import types
import warnings
import weakref
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..errors import Obstacle
from ..nodes import CLASS, Node
from ..pools import NotPlain, Pool
from .base import KINDS, Kind, attributes, dict_of, names_in, set_attributes, slots_of

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader


class Instance(Kind):
    base: Any = object

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(attributes(value))

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        cls = rebuild.value(node.attrs[CLASS]) if CLASS in node.attrs else self.base
        return (cls if issubclass(cls, types.SimpleNamespace) else self.base).__new__(cls)

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        set_attributes(value, rebuild.attrs(node), self.read(value, rebuild.reader).attrs)

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        slots = list(slots_of(type(group[0])).values())
        if type(self) is not Instance or "_parameters" in dict_of(group[0]):
            raise NotPlain
        pool.hold(group)
        below: list[Any] = list(map(dict_of, group)) if type(group[0]).__dictoffset__ else []
        if slots:
            below += [item for value in group for name, item in attributes(value).items() if name != CLASS]
        return below


class Partly(Instance):
    """An instance whose library keeps caches and resources in it. Only some of its attributes are state."""

    needs_recipe = True

    def wanted(self, name: str, item: Any, value: Any, reader: Reader) -> bool:
        return name in self.users_names(type(value), reader)

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({name: item for name, item in dict_of(value).items() if self.wanted(name, item, value, reader)})

    def users_names(self, cls: type, reader: Reader) -> set[str]:
        """The attributes that the user's own methods mention."""

        def find() -> set[str]:
            bases = [base for base in cls.__mro__ if reader.place.owns_module(base.__module__)]
            members = [member for base in bases for member in vars(base).values()]
            functions = [dict_of(member).get("__wrapped__", member) for member in members]
            return {name for each in functions if type(each) is types.FunctionType for name in names_in(each.__code__)}

        names: set[str] = reader.once(("names", cls), find)
        return names


class List(Instance):
    base: Any = list
    poolable = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(None if type(value) is self.base else attributes(value), self.contents(value))

    def contents(self, value: Any) -> list[Any]:
        return list(self.base.__iter__(value))

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        items = rebuild.items(node)
        self.base.clear(value)
        self.put(value, items)
        if CLASS in node.attrs:
            set_attributes(value, rebuild.attrs(node), attributes(value))

    def put(self, value: Any, items: list[Any]) -> None:
        self.base.extend(value, items)

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        pool.hold(group)
        pool.note(pool.watch(lambda: list(map(self.base.__len__, group))))
        return list(chain.from_iterable(group if type(group[0]) is list else map(self.contents, group)))


class Deque(List):
    base = collections.deque

    def read(self, value: Any, reader: Reader) -> Node:
        node = super().read(value, reader)
        node.meta = value.maxlen
        return node

    def fits(self, present: Node, wanted: Node) -> bool:
        return bool(present.meta == wanted.meta)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        value = super().make(node, rebuild)
        collections.deque.__init__(value, (), node.meta)
        return value


class Set(List):
    base: Any = set
    unordered = True

    def put(self, value: Any, items: list[Any]) -> None:
        set.update(value, items)

    def in_order(self, items: list[Any]) -> list[Any]:
        if not set(map(type, items)) <= {int, str, bytes, float, tuple}:
            raise NotPlain
        return sorted(items, key=repr)

    def still_holds(self, container: Any, items: list[Any], pool: Pool) -> bool:
        return len(items) == len(pool.items) and bool(container.issuperset(pool.items))

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        pool.hold(group)
        pool.note(pool.watch(lambda: list(map(self.base.__len__, group))))
        return [item for value in group for item in self.in_order(list(value))]


class Dict(List):
    base: Any = dict
    keyed = True

    def refine(self, value: Any, reader: Reader) -> Kind:
        is_the_interpreters = (
            value is sys.modules or value is vars(builtins) or dict.__contains__(value, "__builtins__")
        )
        return KINDS["Handle"] if is_the_interpreters else self

    def read(self, value: Any, reader: Reader) -> Node:
        node = super().read(value, reader)
        if type(value) is not self.base and dict_of(value) is value:
            node.meta = "its own attributes"
        return node

    def contents(self, value: Any) -> list[Any]:
        return [*self.base.keys(value), *self.base.values(value)]

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        value = super().make(node, rebuild)
        if node.meta:
            object.__setattr__(value, "__dict__", value)
        return value

    def put(self, value: Any, items: list[Any]) -> None:
        for key, item in zip(items, items[len(items) // 2 :]):
            self.base.__setitem__(value, key, item)


class OrderedDict(Dict):
    base = collections.OrderedDict

    def read(self, value: Any, reader: Reader) -> Node:
        node = super().read(value, reader)
        if not node.attrs and dict_of(value):  # such as the `_metadata` of a state_dict
            node.attrs = attributes(value)
        return node


class DefaultDict(Dict):
    base = collections.defaultdict

    def read(self, value: Any, reader: Reader) -> Node:
        node = super().read(value, reader)
        node.attrs["<factory>"] = value.default_factory
        return node

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        super().fill(value, node, rebuild)
        value.default_factory = rebuild.value(node.attrs["<factory>"])


class Tuple(List):
    base: Any = tuple
    in_place = has_identity = False

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        attrs = rebuild.attrs(node)
        value = self.base.__new__(attrs.get(CLASS, self.base), rebuild.items(node))
        set_attributes(value, attrs, {})
        return value


class FrozenSet(Tuple, Set):
    base = frozenset


class WeakReference(Kind):
    in_place = has_identity = False

    def read(self, value: Any, reader: Reader) -> Node:
        if type(value) is weakref.ref:
            target = value()
            return Node({"<target>": target, "<callback>": None if target is None else value.__callback__})
        try:
            return Node({"<target>": value.__repr__.__self__, "<callback>": None}, meta="proxy")
        except ReferenceError:
            return Node({"<target>": None, "<callback>": None}, meta="proxy")

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        target, callback = rebuild.attrs(node).values()
        weak: Any = weakref.proxy if node.meta else weakref.ref
        return weak(set() if target is None else target, callback)

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        return []


class ThreadLocal(Kind):
    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(dict(value.__dict__))

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        value.__dict__.clear()
        value.__dict__.update(rebuild.attrs(node))


class Flags(Kind):
    """absl's FLAGS, which scripts use as they use a Namespace."""

    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        flags = dict_of(value)["__flags"]
        return Node(
            {name: flag._value for name, flag in flags.items() if reader.is_atom(dict_of(flag).get("_value", []))}
        )

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        for name, item in rebuild.attrs(node).items():
            dict_of(value)["__flags"][name]._value = item


def _find_global(module: str, name: str) -> Any:
    return operator.attrgetter(name)(importlib.import_module(module))


class Reduced(Kind):
    """An object of a C type that tells pickle what it holds: most iterators, partials, exceptions, fitted trees."""

    in_place = False

    def read(self, value: Any, reader: Reader) -> Node:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # itertools announces the end of this in Python 3.14
                reducer: Any = copyreg.dispatch_table.get(type(value))
                parts: Any = reducer(value) if reducer else value.__reduce_ex__(4)
            if isinstance(parts, str):  # the name of a global
                parts = (_find_global, (value.__module__, parts))
            parts += (None, None, None)
            maker, arguments, state, appended, pairs = parts[:5]
            appended, pairs = list(appended or ()), list(chain.from_iterable(pairs or ()))
        except Exception:
            raise Obstacle(f"is a {type(value).__name__}, whose state cannot be read") from None
        if maker is iter and state is None:
            state = 0
        # Pickle's containers are new at each call. They are spread out, so that an unchanged object reads the same.
        shape: Any = None
        spread = [state]
        if type(state) is tuple:
            shape, spread = len(state), list(state)
        elif type(state) is dict:
            shape, spread = tuple(state), list(state.values())
        items = [*arguments, *spread, *appended, *pairs]
        return Node({"<maker>": maker}, items, (len(arguments), shape, len(spread), len(appended)))

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        count, shape, spread, appended = node.meta
        items = rebuild.items(node)
        value = rebuild.value(node.attrs["<maker>"])(*items[:count])
        parts, rest = items[count : count + spread], items[count + spread :]
        state = parts[0] if shape is None else tuple(parts) if type(shape) is int else dict(zip(shape, parts))
        if state is not None and hasattr(value, "__setstate__"):
            value.__setstate__(state)
        elif state:
            for part in state if type(state) is tuple else (state,):
                for name, item in (part or {}).items():
                    object.__setattr__(value, name, item)
        for item in rest[:appended]:
            value.append(item)
        for key, item in zip(rest[appended::2], rest[appended + 1 :: 2]):
            value[key] = item
        return value


class View(Kind):
    """Such as `history.keys()`, which follows its dictionary."""

    in_place = has_identity = False

    def read(self, value: Any, reader: Reader) -> Node:
        import gc

        sources = [item for item in gc.get_referents(value) if isinstance(item, dict)]
        return Node(items=sources[:1], meta=type(value).__name__.rpartition("_")[2])

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        (source,) = rebuild.items(node)
        with contextlib.suppress(AttributeError):
            return getattr(source, node.meta)()
        return types.MappingProxyType(source)
