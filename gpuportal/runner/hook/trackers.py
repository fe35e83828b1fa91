"""Keep experiment trackers whole across starts: one Weights & Biases run, and TensorBoard's files up to date."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

from .turns import Command
from .wrapping import Method, wrap

if TYPE_CHECKING:
    from .process import Process

OWN_ARGUMENTS = ("id", "fork_from", "resume_from")
OWN_SETTINGS = ("run_id", "sweep_id", "fork_from", "resume_from")
OWN_VARIABLES = ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_FORK_FROM", "WANDB_RESUME_FROM", "WANDB_LAUNCH")
# Lightning's logger always says "allow", which means nothing without an id.
OPEN_TO_RESUMING = (None, "allow")

_event_writers: weakref.WeakSet[Any] = weakref.WeakSet()


def hook(module: Any, process: Callable[[], Process]) -> None:
    # The folder of an earlier run can be imported as wandb too.
    if module.__name__ == "wandb" and hasattr(module, "init"):
        wrap(module, "init", functools.partial(_init, process()))
    for name in vars(module).keys() & {"EventFileWriter", "ResourceSummaryWriter"}:
        wrap(getattr(module, name), "__init__", _note_writer)


def flush_events() -> None:
    """TensorBoard's writers keep up to two minutes of events in a queue."""
    for writer in list(_event_writers):
        with contextlib.suppress(Exception):  # it has been closed
            writer.flush()


def _note_writer(original: Method, args: Any, kwargs: Any) -> None:
    original(*args, **kwargs)
    _event_writers.add(args[0])


def _init(process: Process, original: Method, args: Any, kwargs: Any) -> Any:
    with process.reporter.shielded("The Weights & Biases run could not be given an id that lasts"):
        if os.getpid() == process.python.pid and not _chooses_its_run(args, kwargs):
            kwargs = {**kwargs, "id": _next_id(process), "resume": "allow"}
    return original(*args, **kwargs)


def _chooses_its_run(args: Any, kwargs: Any) -> bool:
    settings = kwargs.get("settings") or {}

    def setting(name: str) -> Any:
        return settings.get(name) if isinstance(settings, dict) else getattr(settings, name, None)

    named = [*map(kwargs.get, OWN_ARGUMENTS), *map(setting, OWN_SETTINGS), *map(os.environ.get, OWN_VARIABLES)]
    resumes = (kwargs.get("resume"), setting("resume"), os.environ.get("WANDB_RESUME") or None)
    return len(args) > 3 or any(named) or any(each not in OPEN_TO_RESUMING for each in resumes)


def _next_id(process: Process) -> str:
    """By the order of the calls, which begins again each time that the script is run."""
    python, plan = process.python, process.plan
    command = Command.of(python.words, plan.working_folder)
    others = [Command.of(words, plan.working_folder) for words in python.others().values()]
    # Arguments may differ from round to round. But Pythons that run at once come here in no fixed order.
    is_crowded = any(other.script == command.script and other != command for other in others)
    caller = "" if python.is_entry else command.text if is_crowded else command.script
    for number in itertools.count():
        name = hashlib.sha256(ascii((plan.identity, caller, python.rank, number)).encode()).hexdigest()[:16]
        with contextlib.suppress(FileExistsError):
            Path(python.turns_folder, f"wandb-{name}").mkdir(parents=True)
            break
    return name
