"""What a host asks during a login."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Prompt:
    text: str
    echo: bool  # whether the answer may show while it is typed


@dataclass(frozen=True)
class Question:
    """One with no prompts is a notice, such as that a push is on its way."""

    host: str
    username: str
    text: str
    prompts: tuple[Prompt, ...]


# Returns an answer for each prompt, or raises SignInNeeded. It may be called from any thread.
Ask = Callable[[Question], Sequence[str]]
