from __future__ import annotations

import contextlib
import types
from typing import TYPE_CHECKING, Any

from ..errors import Obstacle
from ..nodes import CLASS, Node
from ..pools import NotPlain, Pool

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader

KINDS: dict[str, Kind] = {}
_SLOTS: dict[type, dict[str, Any]] = {}
_ANSWERS: dict[Any, bool] = {}
_POINTER = tuple.__itemsize__


class Kind:
    name = ""  # snapshots record it
    in_place = True  # else an object that differs is made anew, and its holders are given the new one
    fixed = False  # what it holds cannot be set
    has_identity = True  # it matters whether two variables hold one such object or two
    needs_recipe = False
    has_data = False
    keyed = False
    unordered = False
    poolable = False
    build_order = 0  # above 0: `prepare` may create some of what it holds

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__
        KINDS[cls.name] = cls()

    def refine(self, value: Any, reader: Reader) -> Kind:
        """The kind of this very object, where its class does not settle that."""
        return self

    def read(self, value: Any, reader: Reader) -> Node:
        """Must not run the object's own code, nor change it."""
        return Node()

    def dump(self, value: Any) -> Any:
        """A copy of the data that the node's digest stands for."""
        raise NotImplementedError

    def recipe(self, value: Any, reader: Reader) -> Any:
        """Called for objects that the loop made. Raises Obstacle if `make` could not make another."""
        raise Obstacle(f"is a {type(value).__name__} that was made inside the loop, and cannot be made again")

    def obstacle(self, node: Node, first: Node | None) -> str:
        """Why this node cannot be restored, given what it was at the loop's entry."""
        return ""

    def is_weight(self, node: Node) -> bool:
        return False

    def fits(self, present: Node, wanted: Node) -> bool:
        """Whether the object that is there can be filled."""
        return True

    def prepare(self, value: Any, node: Node, rebuild: Rebuild) -> bool:
        """Do what the first iteration would do lazily. Return whether there was anything to do."""
        return False

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        """An empty object if the kind is filled in place, else a whole one."""
        raise NotImplementedError

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        pass

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        """Add these objects of one class to the pool's digest and tests, and return what they hold."""
        raise NotPlain

    def in_order(self, items: list[Any]) -> list[Any]:
        return items

    def still_holds(self, container: Any, items: list[Any], pool: Pool) -> bool:
        return pool.are_alike(items, pool.items)


def slots_of(cls: type) -> dict[str, Any]:
    if cls not in _SLOTS:
        members = [item for base in reversed(cls.__mro__) if "__slots__" in vars(base) for item in vars(base).items()]
        _SLOTS[cls] = {name: member for name, member in members if type(member) is types.MemberDescriptorType}
    return _SLOTS[cls]


def is_pure(cls: Any, base: Any = object) -> bool:
    """Whether instances hold nothing beyond their attributes and what `base` holds."""
    extra = len(slots_of(cls))
    extra += cls.__dictoffset__ > 0 and not base.__dictoffset__
    extra += cls.__weakrefoffset__ > 0 and not base.__weakrefoffset__
    return bool(cls.__basicsize__ <= base.__basicsize__ + extra * _POINTER and cls.__itemsize__ == base.__itemsize__)


def dict_of(value: Any) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if isinstance(found, dict) else {}


def attributes(value: Any) -> dict[str, Any]:
    own = dict_of(value)
    found = {} if own is value else dict(own)
    for name, member in slots_of(type(value)).items():
        with contextlib.suppress(AttributeError):
            found[name] = member.__get__(value)
    found[CLASS] = type(value)
    return found


def set_attributes(value: Any, wanted: dict[str, Any], present: dict[str, Any]) -> None:
    """Past `__setattr__`, which may forbid this or have effects. Labels in angle brackets are the kind's own."""
    if wanted.get(CLASS, type(value)) is not type(value):
        object.__setattr__(value, CLASS, wanted[CLASS])
    own, slots = dict_of(value), slots_of(type(value))
    for name in present.keys() - wanted.keys():
        if name in slots:
            slots[name].__delete__(value)
        else:
            own.pop(name, None)
    for name, item in wanted.items():
        if name in slots:
            slots[name].__set__(value, item)
        elif name != CLASS and not str(name).startswith("<"):
            own[name] = item


def inherits(cls: type, package: str | tuple[str, ...], *names: str) -> bool:
    """By name, because no library may be imported for the asking."""
    key = (cls, package, names)
    if key not in _ANSWERS:
        _ANSWERS[key] = any(base.__name__ in names and str(base.__module__).startswith(package) for base in cls.__mro__)
    return _ANSWERS[key]


def names_in(code: types.CodeType) -> set[str]:
    names = {*code.co_names, *code.co_freevars}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= names_in(constant)
    return names
