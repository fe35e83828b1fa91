"""Replace a library's function with ours, and keep our frames out of the script's tracebacks."""

from __future__ import annotations

import functools
from typing import Any, Callable

Method = Callable[..., Any]


def wrap(owner: Any, name: str, handler: Callable[[Method, Any, Any], Any]) -> None:
    """The handler gets the original, the arguments and the keywords."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return handler(original, args, kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    setattr(owner, name, wrapper)


def hide_our_frames(error: BaseException) -> None:
    """From Python 3.11, a bare raise then keeps this traceback, which is the one that plain Python prints."""
    while error.__traceback__ and _is_ours(error.__traceback__.tb_frame.f_globals):
        error.__traceback__ = error.__traceback__.tb_next


def _is_ours(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith(f"{__package__}.")
