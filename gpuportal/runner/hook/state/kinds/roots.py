"""Where a walk starts."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ..nodes import Node
from ..place import Place
from .base import Kind

if TYPE_CHECKING:
    from ..walk import Reader


class Roots:
    """Some namespaces and, given a place, every module of the user's, also those that the loop imports."""

    def __init__(self, spaces: dict[str, Any], place: Place | None) -> None:
        self._spaces, self._place = spaces, place
        self._modules: dict[str, bool] = {"__mp_main__": False}

    def read(self) -> dict[str, Any]:
        found = dict(self._spaces)
        if self._place:
            for name in sys.modules.copy().keys() - self._modules.keys():
                self._modules[name] = self._place.owns_module(name)
            for name in sorted(name for name, is_users in self._modules.items() if is_users and name in sys.modules):
                found["<main>" if name == "__main__" else name] = sys.modules[name]
        return found


class GivenObjects:
    def __init__(self, objects: dict[str, Any]) -> None:
        self.objects = objects


class Root(Kind):
    def read(self, value: Any, reader: Reader) -> Node:
        return Node(value.read())


class Given(Kind):
    """Named objects that are no variables of the frame. They can be filled, but not replaced."""

    fixed = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node(dict(value.objects))
