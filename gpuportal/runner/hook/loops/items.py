"""What a `for` goes over: count it, and in a later start take it to the same place."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import operator
from typing import Any, Iterable, Iterator

from ..budget import Budget

_NOTHING = object()


class Items:
    def __init__(self, iterable: Iterable[Any]) -> None:
        self.length = _length(iterable)
        self._iterable = iterable
        self._iterator: Iterator[Any] | None = None
        self._ahead: list[Any] = []
        self._first: int | None = None
        self._last: Any = _NOTHING

    def take(self) -> Any:
        if self._iterator is None:
            self._iterator = iter(self._iterable)
        item = self._ahead.pop() if self._ahead else next(self._iterator)
        if self._last is _NOTHING:
            self._first = _number(item)
        self._last = item
        return item

    def describe(self) -> dict[str, Any]:
        return {"length": self.length, "first": self._first, "last": _digest(self._last)}

    def moved(self, then: dict[str, Any], corrected: bool) -> str | None:
        """Say how a count of epochs differs from an earlier start's, which shows that the script has resumed."""
        if then["first"] is None:
            return None
        try:
            self._ahead = [self.take()]
        except StopIteration:
            return None if corrected else "its loop has no epochs left"
        # A correction may count from 1 in place of 0.
        if self._first is not None and abs(self._first - then["first"]) > corrected:
            return f"its loop begins at {self._first}, and began at {then['first']} before"
        if not corrected and None not in (self.length, then["length"]) and self.length < then["length"]:
            return f"its loop has {self.length} epochs, and had {then['length']} before"
        return None

    def skip(self, count: int, then: dict[str, Any], budget: Budget) -> str | None:
        """Return why the items to come may not be the ones that an uninterrupted run gets."""
        for _ in range(count):
            if budget.is_spent() and type(self._last) is not int:
                if self.length and self._iterator:
                    self._iterator = itertools.islice(self._iterator, max(0, self.length - count))
                return f"reading the loop's input up to pass {count} took over {budget.seconds:g} s"
            try:
                self.take()
            except StopIteration:
                break
        return None if _digest(self._last) == then["last"] else "the loop's input did not repeat itself"


def _length(iterable: Any) -> int | None:
    with contextlib.suppress(Exception):
        return len(iterable)
    return None


def _number(item: Any) -> int | None:
    with contextlib.suppress(TypeError):
        return None if getattr(item, "shape", ()) != () else operator.index(item)
    return None


def _digest(item: Any) -> str:
    return hashlib.sha256(b"\0".join(_parts(item))).hexdigest()


def _parts(item: Any) -> Iterator[bytes]:
    if isinstance(item, (tuple, list)):
        for each in item:
            yield from _parts(each)
    elif hasattr(item, "values") and hasattr(item, "keys") and callable(item.values):
        yield from _parts(list(item.values()))
    elif isinstance(item, (int, float, str, bytes)):
        yield ascii(item).encode()
    elif hasattr(item, "shape"):
        with contextlib.suppress(Exception):
            array = item.detach().cpu() if hasattr(item, "detach") else item
            array = array.numpy() if hasattr(array, "numpy") else array
            yield b"" if array.dtype.hasobject else array.tobytes()
