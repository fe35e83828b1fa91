"""What a job's sources let one expect of its protection, before it runs."""

from __future__ import annotations

import ast
import re
from typing import Mapping

from .. import protection
from ..protection import EXACT, INEXACT, NONE, UNKNOWN, Protection
from . import syntax
from .epoch_loops import EpochLoops, Loop, Site
from .program import Program
from .refusals import Refusals

LIGHTNING_PACKAGES = ("lightning", "pytorch_lightning")
TRAINER_PACKAGES = ("transformers", "trl", "sentence_transformers")
KERAS_PACKAGES = ("keras", "tensorflow", "tf_keras")
SINGLE_CALL_PACKAGES = ("sklearn", "xgboost", "lightgbm", "catboost", "fastai", "ultralytics")
WORKER_STARTERS = ("spawn", "start_processes", "Process", "Thread")
_SHELL_EXIT = re.compile(rb"\bexit\s+85\b")


def forecast(entry: str, sources: Mapping[str, bytes]) -> Protection:
    try:
        return _forecast(entry, sources)
    except (RecursionError, MemoryError):
        return Protection(UNKNOWN, reason="The script is too intricate to tell before it runs.")


def framework(program: Program) -> str:
    """The method of the framework whose trainer the program calls, if any."""
    called = {syntax.last_name(call) for call in program.all_calls()}
    if "fit" in called and program.uses_package(*LIGHTNING_PACKAGES):
        return protection.LIGHTNING
    has_trainer = any(name.endswith("Trainer") for name in (*called, *program.imports))
    if "train" in called and has_trainer and program.uses_package(*TRAINER_PACKAGES):
        return protection.TRAINER
    if called & {"fit", "fit_generator"} and program.uses_package(*KERAS_PACKAGES):
        return protection.KERAS
    return ""


def _forecast(entry: str, sources: Mapping[str, bytes]) -> Protection:
    text = sources.get(entry, b"")
    is_shell = not entry.endswith(".py") and (entry.endswith((".sh", ".bash")) or bool(re.match(rb"#!.*sh\b", text)))
    shells = b"\n".join(source for name, source in sources.items() if not name.endswith(".py")) if is_shell else b""
    program = Program(
        _mentioned(shells, sources) if is_shell else [entry], sources, lambda name: sources.get(name, b"")
    )
    method = framework(program)
    loops = EpochLoops(program).find(by_name=not method)
    if loops and not (method and all(_is_method(program, loop) for loop in loops)):
        verdicts = [_of_loop(program, loop, site) for loop, site in loops.items()]
        refusals = [_refusal(program, loop, site) for loop, site in loops.items()]
        if refusals[0] and all(refusals) and not method:  # of several loops, the arguments may choose any
            return refusals[0]
        return next((verdict for verdict in verdicts if verdict.level != EXACT), verdicts[0])
    if method:
        return Protection(EXACT, method)
    if _SHELL_EXIT.search(shells) or any(map(_exits_85, program.all_calls())):
        return Protection(INEXACT, protection.OWN, "The script exits 85, so it resumes from the files that it saves.")
    return _without_training(program, is_shell)


def _mentioned(shell: bytes, sources: Mapping[str, bytes]) -> list[str]:
    text = shell.decode(errors="replace")
    modules = [name.replace(".", "/") for name in re.findall(r"(?:-m|--module)\s+([\w.]+)", text)]
    endings = tuple(f"/{module}{ending}" for module in modules for ending in (".py", "/__main__.py"))
    return [
        name
        for name in sources
        if name.endswith(".py") and (name.rpartition("/")[2] in text or f"/{name}".endswith(endings))
    ]


def _is_method(program: Program, loop: Loop) -> bool:
    """Such as a `train_step`, which the framework's trainer calls."""
    return isinstance(program.scopes.get(program.scopes[loop]), ast.ClassDef)


def _exits_85(call: ast.Call) -> bool:
    is_exit = syntax.last_name(call) in ("exit", "_exit", "SystemExit")
    return is_exit and any(syntax.literal(node) == 85 for node in syntax.within(call.args))


def _of_loop(program: Program, loop: Loop, site: Site) -> Protection:
    place = f"{site.file}:{site.line}"
    for call in program.all_calls():
        if syntax.last_name(call) in WORKER_STARTERS and loop in program.reach([call]):
            reason = (
                f"The epoch loop runs in a thread or process that `{syntax.last_name(call)}` starts, where the runner "
                "cannot follow it. Start the ranks with torchrun from a shell script, or train in the main thread."
            )
            workers = {
                syntax.last_name(each)
                for each in (*call.args[:1], *(word.value for word in call.keywords if word.arg in ("fn", "target")))
            }
            if any(syntax.last_name(other) in workers for other in program.all_calls()):  # it may be called directly
                return Protection(UNKNOWN, protection.LOOP, reason.replace(" runs ", " may run "), place)
            return Protection(NONE, protection.LOOP, reason, place)
    return Protection(EXACT, protection.NAMED if site.is_named else protection.LOOP, place=place)


def _refusal(program: Program, loop: Loop, site: Site) -> Protection | None:
    refusals = Refusals(program, loop)
    obstacle = "" if site.is_named else refusals.obstacle()
    if not obstacle:
        return None
    reason = f"The loop depends on state that cannot be saved: {obstacle}."
    advice = protection.advice(refusals.trained_names(), site.variable, site.count)
    return Protection(NONE, protection.LOOP, reason, f"{site.file}:{site.line}", advice)


def _without_training(program: Program, is_shell: bool) -> Protection:
    if program.unread:
        return Protection(UNKNOWN, reason=f"{program.unread[0]} could not be read as Python.")
    called = {syntax.last_name(call) for call in program.all_calls()}
    in_one_call = program.uses_package(*SINGLE_CALL_PACKAGES)
    starts_others = program.uses_package("subprocess") or "system" in called
    if (is_shell and not program.trees) or starts_others or (called & {"fit", "train"} and not in_one_call):
        return Protection(UNKNOWN, reason="The training is in code that cannot be read before the job runs.")
    reason = (
        "No epoch loop was found in the script, and no call of Keras's fit or of a Lightning or Hugging Face Trainer."
    )
    return Protection(NONE, reason=reason, advice=protection.advice())
