"""The script's own state beside the trainer's: attributes of its model, callbacks and data sets, and its globals."""

from __future__ import annotations

import dis
import functools
import os
import sys
import types
from pathlib import Path
from typing import Any, Callable

import torch

from ..state import Scope, Unrestorable
from ..state.kinds.base import KINDS, Kind, attributes, set_attributes
from ..state.kinds.handles import Handle
from ..state.kinds.objects import Instance
from ..state.kinds.roots import GivenObjects, Roots
from ..state.nodes import Node
from ..state.place import Place
from ..state.walk import Reader
from ..training import Training
from .parts import Parts, read

FRAMEWORKS = {"lightning", "lightning_fabric", "pytorch_lightning", "transformers", "accelerate", "datasets", "peft"}
# Lightning's own notes on a module. `_metric_attributes` is keyed by addresses.
MODULE_NOTES = frozenset(("_trainer", "_metric_attributes", "_current_fx_name", "_hparams_initial", "_device"))
MOST_PHRASES = 24
COLLATORS = ("DataCollatorMixin", "RemoveColumnsCollator")
MAKER, THIS_PROCESS = "_generator_pid", "this process"


class Attributes:
    """If something cannot be restored, the model's attributes may still be, so there is a scope for them alone."""

    def __init__(self, parts: Parts, training: Training, on_doubt: Callable[[str], None]) -> None:
        self._parts = parts
        self._training = training
        self._on_doubt = on_doubt
        self._scopes: dict[str, tuple[Scope, _Reader]] = {}
        self._trainable: dict[str, bool] = {}

    def begin(self) -> None:
        objects = {name: value for name, value in self._parts.script_objects().items() if value is not None}
        self._trainable = self._read_trainable()
        for name, given in (("script", objects), ("model", {"model": self._parts.model})):
            reader = _Reader(Place(self._training.workspace.folder), self._parts)
            roots = Roots({"<given>": GivenObjects(given)}, reader.place if name == "script" else None)
            self._scopes[name] = Scope(roots, reader, sys._getframe()), reader

    def save(self, checkpoint: Path) -> list[str]:
        """Return what it holds."""
        folder = self._folder(checkpoint)
        folder.mkdir(exist_ok=True)
        holds, doubt = [], ""
        for name, (scope, reader) in self._scopes.items():
            reader.look()
            try:
                snapshot = scope.capture()
            except Unrestorable as error:
                doubt = doubt or f"Some of the script's own variables would begin afresh after a resume: {error}."
                continue
            snapshot.write(folder / name)
            holds = [each for each in snapshot.holds if each != "random state" and not each.endswith(": weights")]
            break
        if doubt:
            self._on_doubt(doubt)
        changed = dict(self._read_trainable().items() - self._trainable.items())
        modes = {name: module.training for name, module in self._parts.model.named_modules()}
        torch.save({"trainable": changed, "modes": modes, "doubt": doubt}, folder / "flags.pt")
        return holds[:MOST_PHRASES]

    def restore(self, checkpoint: Path, is_corrected: bool) -> str:
        """Return why it is not whole, if so."""
        folder = self._folder(checkpoint)
        if not folder.exists():  # the saving start had fewer ranks
            return ""
        flags, model = read(folder / "flags.pt"), self._parts.model
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(flags["trainable"].get(name, parameter.requires_grad))
        for name, module in model.named_modules():
            module.training = module.training if is_corrected else flags["modes"].get(name, module.training)
        for name, (scope, reader) in self._scopes.items():
            if (folder / name).exists():
                reader.look()
                for note in scope.restore(folder / name, is_corrected):
                    self._training.reporter.notice(note)
        return str(flags["doubt"])

    def _folder(self, checkpoint: Path) -> Path:
        return checkpoint / f"variables-{self._training.ranks.rank}"

    def _read_trainable(self) -> dict[str, bool]:
        return {name: each.requires_grad for name, each in self._parts.model.named_parameters()}


class _Reader(Reader):
    """Stops at what the trainer's own state covers."""

    def __init__(self, place: Place, parts: Parts) -> None:
        super().__init__(place)
        self._parts = parts
        self.look()

    def look(self) -> None:
        self.weights = dict(self._parts.model.named_parameters())
        self.by_memory = {_memory(each): name for name, each in self.weights.items()}
        self.by_memory.pop(0, None)
        self._covered = set(map(id, [*self.weights.values(), *self._parts.steppers()]))

    def kind_of(self, value: Any) -> Kind:
        cls: Any = type(value)
        if id(value) in self._covered or issubclass(cls, torch.utils.data.DataLoader):
            return KINDS["Handle"]
        if issubclass(cls, torch.Tensor) and _memory(value) in self.by_memory:
            return KINDS["WeightView"]
        if not _is_of_framework(cls) or issubclass(cls, (dict, list, tuple, str)):
            return super().kind_of(value)
        if any(base.__name__ in COLLATORS for base in cls.__mro__):
            return KINDS["Collator"]
        is_state = issubclass(cls, torch.nn.Module) or self.place.owns_module(cls.__module__)
        return KINDS["Extended" if is_state else "Handle"]


class Extended(Instance):
    """An instance of a framework's class, without the attributes that the framework keeps."""

    def read(self, value: Any, reader: Reader) -> Node:
        cls: Any = type(value)
        theirs = MODULE_NOTES if issubclass(cls, torch.nn.Module) else _framework_names(cls)
        return Node({name: item for name, item in attributes(value).items() if name not in theirs})


class Collator(Instance):
    """One of transformers. It may hold the script's, or a generator that it would seed anew in another process."""

    def read(self, value: Any, reader: Reader) -> Node:
        attrs = attributes(value)
        return Node({**attrs, MAKER: THIS_PROCESS} if attrs.get(MAKER) == os.getpid() else attrs)

    def fill(self, value: Any, node: Node, rebuild: Any) -> None:
        attrs = rebuild.attrs(node)
        if attrs.get(MAKER) == THIS_PROCESS:
            attrs = {**attrs, MAKER: os.getpid()}
        set_attributes(value, attrs, attributes(value))


class WeightView(Handle):
    """Such as the tensors of `best = model.state_dict()`, which go on changing with the weights."""

    def recipe(self, value: Any, reader: Any) -> Any:
        return reader.by_memory[_memory(value)], tuple(value.shape), value.stride(), value.storage_offset()

    def make(self, node: Node, rebuild: Any) -> Any:
        name, *layout = node.recipe
        return rebuild.reader.weights[name].detach().as_strided(*layout)


def _memory(tensor: Any) -> int:
    try:
        return int(tensor.untyped_storage().data_ptr())
    except (RuntimeError, ValueError, NotImplementedError):  # sparse, or not yet made
        return 0


@functools.lru_cache(maxsize=None)
def _is_of_framework(cls: type) -> bool:
    return any(str(base.__module__).partition(".")[0] in FRAMEWORKS for base in cls.__mro__)


@functools.lru_cache(maxsize=None)
def _framework_names(cls: type) -> frozenset[str]:
    """The framework's methods, and the attributes that they set on `self`. The script's hyperparameters are its own."""
    names = set()
    for base in cls.__mro__:
        for name, member in vars(base).items() if str(base.__module__).partition(".")[0] in FRAMEWORKS else ():
            member = getattr(member, "fset", None) or member
            while isinstance(member, types.FunctionType):
                names.update([name, *_set_on_self(member)])
                member = getattr(member, "__wrapped__", None)
    return frozenset(names - {"_hparams"})


def _set_on_self(function: Any) -> list[str]:
    """Not those of `self.state.epoch = 1`: a subclass may have an `epoch` of its own."""
    steps = [each for each in dis.get_instructions(function) if each.opname != "EXTENDED_ARG"]
    owners = (each.argval[-1] if type(each.argval) is tuple and each.argval else each.argval for each in steps)
    return [step.argval for owner, step in zip(owners, steps[1:]) if step.opname == "STORE_ATTR" and owner == "self"]
