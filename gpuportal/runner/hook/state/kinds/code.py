"""Frames, modules, classes and functions. The user's own hold variables; a library's are only referred to."""

from __future__ import annotations

import contextlib
import enum
import gc
import importlib
import marshal
import re
import sys
import types
from typing import TYPE_CHECKING, Any, Collection

from ..errors import Obstacle
from ..nodes import Node
from ..pools import Pool
from .base import KINDS, Kind, dict_of, set_attributes
from .handles import is_handle_module

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader

GONE = object()
# Python's own names, and those that torch.compile puts among the globals of the code that it compiles.
_NOT_THE_USERS = re.compile(r"__\w*__$|___|__(import_|compiled_fn|resume_at)|__\w+_\d+$|\w*_\d{8,}_c\d+$")
CODE = ("Named", "Class", "Function", "Wrapper", "Module", "Method")


class Variables:
    """A namespace: a function's frame, or a module's globals. With `only`, names are looked up as the code would."""

    def __init__(self, source: Any, ignore: Collection[str] = (), only: Collection[str] | None = None) -> None:
        self.source, self._ignore, self._only = source, ignore, only

    def read(self) -> dict[str, Any]:
        source = self.source
        if self._only is not None:
            found = {**source.f_globals, **source.f_locals}
            return {name: found[name] for name in self._only if name in found}
        found = dict(source if isinstance(source, dict) else source.f_locals)
        return {name: value for name, value in found.items() if name not in self._ignore and _is_variable(name)}

    def write(self, name: str, value: Any) -> None:
        source = self.source
        if isinstance(source, dict):
            target = source
        else:
            code = source.f_code
            is_local = name in code.co_varnames + code.co_cellvars + code.co_freevars
            target = source.f_locals if is_local or self._only is None else source.f_globals
        if value is not GONE:
            target[name] = value
        elif isinstance(target, dict):
            target.pop(name, None)
        else:
            target[name] = None  # from Python 3.13, a frame's variable cannot be unbound from outside
        if not isinstance(source, dict) and sys.version_info < (3, 13):
            import ctypes

            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(source), ctypes.c_int(value is GONE))

    def cell(self, name: str) -> Any:
        """A running frame does not show its cells, so this one is found by what it holds."""
        before, marker = self.source.f_locals.get(name, GONE), [name]
        self.write(name, marker)
        (cell,) = [holder for holder in gc.get_referrers(marker) if type(holder).__name__ == "cell"]
        self.write(name, before)
        return cell


def _is_variable(name: Any) -> bool:
    return isinstance(name, str) and name.isidentifier() and not _NOT_THE_USERS.match(name)


def _find(module: str, name: str) -> Any:
    found = sys.modules.get(module) or importlib.import_module(module)
    for part in filter(None, name.split(".")):
        found = getattr(found, part)
    return found


def address_of(value: Any) -> tuple[str, str] | None:
    """Where another process finds this object."""
    if isinstance(value, types.ModuleType):
        name = dict_of(value).get("__name__", "")
        return (name, "") if name in sys.modules else None
    owner = type(value) if isinstance(value, enum.Enum) else getattr(value, "__objclass__", value)
    module, short = getattr(owner, "__module__", None), getattr(value, "__name__", "")
    name = (
        f"{owner.__qualname__}.{value._name_}" if isinstance(value, enum.Enum) else getattr(value, "__qualname__", "")
    )
    for address in ((module, name), (module, short), ("types", short.title() + "Type"), ("numpy", short)):
        with contextlib.suppress(Exception):
            if address[0] in sys.modules and _find(address[0], address[1]) is value:
                return address[0], address[1]
    return None


class Namespace(Kind):
    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(value.read())

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        wanted, present = rebuild.attrs(node), self.read(value, rebuild.reader).attrs
        for name in [*wanted, *(present.keys() - wanted.keys())]:
            if wanted.get(name, GONE) is not present.get(name, GONE):
                self.write(value, name, wanted.get(name, GONE))

    def write(self, value: Any, name: str, item: Any) -> None:
        value.write(name, item)


class Named(Kind):
    """A library's module, class or function, or a member of an enumeration."""

    needs_recipe = True
    has_identity = False

    def read(self, value: Any, reader: Reader) -> Node:
        if isinstance(value, enum.Enum):
            return Node(meta=value._name_)
        return Node(meta=dict_of(value).get("__name__") if isinstance(value, types.ModuleType) else value.__name__)

    def fits(self, present: Node, wanted: Node) -> bool:
        return bool(present.meta == wanted.meta)

    def recipe(self, value: Any, reader: Reader) -> Any:
        return address_of(value) or super().recipe(value, reader)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return _find(*node.recipe)

    def pool(self, group: list[Any], pool: Pool) -> list[Any]:
        pool.note([getattr(value, "__name__", None) or getattr(value, "_name_", "") for value in group])
        return []


class Module(Named, Namespace):
    build_order = 1

    def refine(self, value: Any, reader: Reader) -> Kind:
        return self if reader.place.holds_code(dict_of(value).get("__file__")) else KINDS["Named"]

    def read(self, value: Any, reader: Reader) -> Node:
        own = vars(value)
        is_the_loops = reader.frames and reader.frames[0].source is own
        return Node((reader.frames[0] if is_the_loops else Variables(own)).read())

    def prepare(self, value: Any, node: Node, rebuild: Rebuild) -> bool:
        return node.recipe is not None  # the loop imported it

    def write(self, value: Any, name: str, item: Any) -> None:
        Variables(vars(value)).write(name, item)


class Class(Named, Namespace):
    def refine(self, value: Any, reader: Reader) -> Kind:
        is_users = reader.place.owns_module(vars(value).get("__module__")) and not issubclass(value, enum.Enum)
        return self if is_users else KINDS["Named"]

    def read(self, value: Any, reader: Reader) -> Node:
        attrs = {}
        for name, item in vars(value).items():
            if type(item) in (staticmethod, classmethod):
                attrs[f"<{name}>"] = item.__func__
            elif type(item) is types.FunctionType:
                if reader.place.holds_code(item.__code__.co_filename) or _is_variable(name):
                    attrs[name] = item
            elif _is_variable(name) and not name.startswith("_abc_") and not hasattr(type(item), "__get__"):
                attrs[name] = item
        attrs.update({f"<base {position}>": base for position, base in enumerate(value.__bases__)})
        return Node(attrs, meta=value.__name__)

    def write(self, value: Any, name: str, item: Any) -> None:
        if item is GONE:
            type.__delattr__(value, name)
        elif not name.startswith("<"):
            type.__setattr__(value, name, item)


class Function(Kind):
    needs_recipe = True

    def refine(self, value: Any, reader: Reader) -> Kind:
        module = value.__globals__.get("__name__")
        if reader.place.owns_module(module):
            return self
        if not reader.place.owns_module(value.__module__) and address_of(value):
            return KINDS["Named"]
        return KINDS["Wrapper"] if is_handle_module(str(module)) else self

    def read(self, value: Any, reader: Reader) -> Node:
        attrs = {name: item for name, item in vars(value).items() if _is_variable(name) or name == "__wrapped__"}
        attrs["<defaults>"], attrs["<keywords>"] = value.__defaults__, value.__kwdefaults__
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
            attrs[f"<cell {name}>"] = cell
            for depth, frame in enumerate(reader.frames):
                if _shares(frame.source, value.__code__, name, cell):
                    reader.passing["cell", id(cell)] = (depth, name)
        node = Node(attrs)
        node.title = value.__code__.co_name
        return node

    def recipe(self, value: Any, reader: Reader) -> Any:
        module = value.__globals__.get("__name__")
        if dict_of(sys.modules.get(module)) is not value.__globals__:
            raise Obstacle("is a function that was compiled inside the loop")
        return marshal.dumps(value.__code__), module, value.__name__, value.__qualname__, value.__module__

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        code, module, name, qualified, home = node.recipe
        code = marshal.loads(code)
        cells = tuple(rebuild.value(node.attrs[f"<cell {free}>"]) for free in code.co_freevars)
        function = types.FunctionType(code, vars(_find(module, "")), name, None, cells)
        function.__qualname__, function.__module__ = qualified, home
        return function

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        attrs = rebuild.attrs(node)
        value.__defaults__, value.__kwdefaults__ = attrs["<defaults>"], attrs["<keywords>"]
        set_attributes(value, attrs, self.read(value, rebuild.reader).attrs)


def _shares(frame: Any, code: types.CodeType, name: str, cell: Any) -> bool:
    """Whether this cell of a closure is the running frame's variable."""
    if isinstance(frame, dict) or name not in frame.f_code.co_cellvars + frame.f_code.co_freevars:
        return False
    return _defines(frame.f_code, code) and frame.f_locals.get(name, GONE) is _contents(cell)


def _defines(outer: types.CodeType, inner: types.CodeType) -> bool:
    nested = [constant for constant in outer.co_consts if isinstance(constant, types.CodeType)]
    return any(code == inner or _defines(code, inner) for code in nested)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return GONE


class Cell(Kind):
    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({} if _contents(value) is GONE else {"<contents>": value.cell_contents})

    def recipe(self, value: Any, reader: Reader) -> Any:
        return reader.passing.get(("cell", id(value)), ())

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        if node.recipe:
            return rebuild.reader.frames[node.recipe[0]].cell(node.recipe[1])
        contents = None
        closure: Any = (lambda: contents).__closure__
        return closure[0]

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        if node.attrs:
            value.cell_contents = rebuild.value(node.attrs["<contents>"])
        else:
            del value.cell_contents


class Method(Kind):
    in_place = has_identity = False

    def refine(self, value: Any, reader: Reader) -> Kind:
        return KINDS["Named"] if isinstance(value.__self__, (types.ModuleType, type(None))) else self

    def read(self, value: Any, reader: Reader) -> Node:
        if type(value) is types.MethodType:
            return Node({"__self__": value.__self__, "__func__": value.__func__})
        return Node({"__self__": value.__self__}, meta=value.__name__)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        attrs = rebuild.attrs(node)
        owner = attrs["__self__"]
        return getattr(owner, node.meta) if node.meta else types.MethodType(attrs["__func__"], owner)
