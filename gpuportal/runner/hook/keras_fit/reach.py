"""The script's variables and objects that its callbacks can change, beyond their own plain attributes."""

from __future__ import annotations

import functools
import io
import sys
import types
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

from .. import tf_pipelines
from ..plain import Encoder, NotPlain
from . import frozen, variables
from .call import FitCall
from .callback_state import MOST_ITEMS

MOST_SPACES, MOST_MEMBERS = 2000, 1000
KERAS_OWN = frozenset({"model", "_model", "params", "validation_data"})


class Space(NamedTuple):
    """Something that holds values by name."""

    values: dict[Any, Any]
    assign: Callable[[Any, Any], None]


class Reach:
    """Made before the fit begins. Only what has changed since is saved."""

    def __init__(self, call: FitCall, folder: Path) -> None:
        self.unsaved: list[str] = []  # as of the last `read`
        self._call = call
        self._folder = folder.resolve()
        self._files: dict[str, bool] = {}
        self._before = {place: mark for place, _, _, mark in self._places()}
        self._at_begin = self._before

    def note_begin(self) -> None:
        """What on_train_begin makes, it makes again in the next start."""
        self._at_begin = {place: mark for place, _, _, mark in self._places()}

    def read(self) -> dict[tuple[str, Any], Any]:
        changed, self.unsaved = {}, []
        for place, is_plain, content, mark in self._places():
            if is_plain and mark != self._before.get(place):
                changed[place] = content
            elif not is_plain and mark != self._at_begin.get(place):
                self.unsaved.append(_label(place))
        return changed

    def restore(self, changed: dict[tuple[str, Any], Any], is_corrected: bool) -> list[str]:
        """Return the names that are left as they were."""
        spaces, missed = self._spaces(), []
        for place, content in changed.items():
            path, key = place
            try:
                space = spaces[path]
                if is_corrected and not _is_like(content, space.values.get(key)):
                    continue
                value = frozen.thaw(content, space.values.get(key))
                if value is not space.values.get(key) or key not in space.values:
                    space.assign(key, value)
            except (KeyError, NotPlain):
                missed.append(_label(place))
        return missed

    def _places(self) -> Iterator[tuple[tuple[str, Any], bool, Any, Any]]:
        try:
            spaces = self._spaces()
        except Exception:  # the script's objects may answer a look with anything
            spaces = {}
            yield ("__main__", "its variables"), False, None, object()
        for path, space in spaces.items():
            for key, value in space.values.items():
                try:
                    content = frozen.freeze_content(value) or frozen.freeze(value)
                except Exception:
                    size = len(value) if isinstance(value, (list, dict, set)) else None
                    yield (path, key), False, None, _Identity(value, size)
                else:
                    yield (path, key), True, content, frozen.fingerprint(content)

    def _spaces(self) -> dict[str, Space]:
        call, model = self._call, self._call.model
        if not call.callbacks:
            return {}
        layers = list(model._flatten_layers())
        groups = variables.groups(model) if model.built else {}
        held = [*layers, *variables.optimizers(model).values(), *(each for group in groups.values() for each in group)]
        held += [*call.callbacks, call.given.get("x"), call.given.get("validation_data")]
        search = _Search(self._is_scripts, {id(each) for each in held})
        for number, callback in enumerate(call.callbacks, 1):
            search.add_callback(f"{type(callback).__name__}#{number}", callback)
        for number, layer in enumerate(layers):
            if call.has_own_callbacks() and self._is_scripts(type(layer).__module__):
                scalars = {k: v for k, v in vars(layer).items() if type(v) in (int, float) and k[0] != "_"}
                search.spaces[f"{type(layer).__name__}#{number}"] = Space(scalars, functools.partial(setattr, layer))
        return search.spaces

    def _is_scripts(self, module: str | None) -> bool:
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        if file not in self._files:
            path = Path(file).resolve()
            self._files[file] = bool(file) and self._folder in path.parents and "site-packages" not in path.parts
        return module == "__main__" or self._files[file]


class _Search:
    def __init__(self, is_scripts: Callable[[str | None], bool], held: set[int]) -> None:
        self.spaces: dict[str, Space] = {}
        self._is_scripts = is_scripts
        self._held = held  # saved by other means
        self._seen: set[int] = set()

    def add_callback(self, path: str, callback: Any) -> None:
        attributes = {name: value for name, value in vars(callback).items() if name not in KERAS_OWN}
        if self._is_scripts(type(callback).__module__):
            rest = {name: value for name, value in attributes.items() if not _is_plain(value)}
            self._add(path, rest, functools.partial(setattr, callback))
            self._follow(path, type(callback))
        else:  # such as LambdaCallback and LearningRateScheduler
            for name, value in attributes.items():
                if callable(value) and id(value) not in self._held:
                    self._follow(f"{path}.{name}", value)

    def _add(self, path: str, values: dict[Any, Any], assign: Callable[[Any, Any], None]) -> None:
        space = self.spaces.setdefault(path, Space({}, assign))
        for key, value in values.items():
            is_handle = isinstance(value, io.IOBase) or tf_pipelines.is_dataset(value)
            if (id(value) in self._held and value is not None) or is_handle or key in space.values:
                continue
            if not isinstance(value, (type, types.ModuleType, types.FunctionType, types.MethodType)):
                space.values[key] = value
            self._follow(_label((path, key)), value)

    def _follow(self, path: str, value: Any) -> None:
        if type(value) in frozen.SCALARS or id(value) in self._seen or len(self.spaces) >= MOST_SPACES:
            return
        self._seen.add(id(value))
        if isinstance(value, types.FunctionType):
            self._follow_function(value)
        elif isinstance(value, types.MethodType):
            self._follow(path, value.__func__)
            if id(value.__self__) not in self._held:
                self._follow(path, value.__self__)
        elif isinstance(value, functools.partial):
            for number, part in enumerate((value.func, *value.args, *value.keywords.values())):
                self._add(path, {number: part}, lambda key, value: None)
        elif isinstance(value, type):
            for base in value.__mro__:
                if self._is_scripts(base.__module__):
                    members = {k: getattr(v, "__func__", v) for k, v in vars(base).items() if not k.startswith("__")}
                    members.update({k: v for k, v in vars(base).items() if k == "__call__"})
                    self._add(f"{base.__module__}.{base.__qualname__}", members, functools.partial(setattr, base))
        elif type(value) in (list, dict):
            if len(value) <= MOST_MEMBERS and not _is_frozen(value):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                self._add(path, {k: v for k, v in items if type(k) in (int, str)}, value.__setitem__)
        elif self._is_scripts(type(value).__module__) or type(value).__name__.endswith("Namespace"):
            is_layer = hasattr(value, "_flatten_layers")  # of which only the variables count
            self._add(path, {} if is_layer else dict(getattr(value, "__dict__", {})), functools.partial(setattr, value))
            self._follow(path, type(value))

    def _follow_function(self, function: types.FunctionType) -> None:
        module, code = function.__globals__.get("__name__"), function.__code__
        if not self._is_scripts(module):
            return
        names = sorted(set(_names(code)))
        namespaces = [function.__globals__]
        for value in (function.__globals__.get(name) for name in names):
            if isinstance(value, types.ModuleType) and self._is_scripts(value.__name__):
                namespaces.append(vars(value))
        for namespace in namespaces:
            used = {name: namespace[name] for name in names if name in namespace}
            self._add(namespace["__name__"], used, namespace.__setitem__)
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        filled = {name: cell.cell_contents for name, cell in cells.items() if not repr(cell).endswith("empty>")}
        path = f"{module}.{function.__qualname__}"
        self._add(path, filled, lambda name, value: setattr(cells[name], "cell_contents", value))


class _Identity:
    def __init__(self, value: Any, size: int | None) -> None:
        self._value, self._size = value, size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._value is other._value and self._size == other._size


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _label(place: tuple[str, Any]) -> str:
    path, key = place
    return str(key) if path == "__main__" else f"{path}.{key}"


def _is_plain(value: Any) -> bool:
    try:
        Encoder(MOST_ITEMS).encode(value)
    except (NotPlain, RecursionError):
        return False
    return True


def _is_frozen(value: Any) -> bool:
    try:
        frozen.freeze(value)
    except (NotPlain, RecursionError):
        return False
    return True


def _is_like(content: Any, current: Any) -> bool:
    """A corrected script may keep something else under the same name."""
    if type(content) is tuple:
        return bool(content[0] == type(current).__name__)
    return isinstance(current, (int, float)) and isinstance(content, (int, float))
