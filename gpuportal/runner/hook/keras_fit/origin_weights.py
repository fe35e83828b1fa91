"""Find the weights among another job's files, and load them into a model: all of them, and nothing else."""

from __future__ import annotations

import collections
import contextlib
import importlib
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from ... import workdir
from ...exchange import Plan
from .. import plain, record
from ..outputs import uploads_folder
from . import export, probe, variables
from .portable import KERAS_PACKAGES

SAVED_MODEL = "saved_model.pb"
_PART = re.compile(r"model\.\w+\.keras")


class Misfit(Exception):
    """Why the weights cannot be used, in words for the user."""


def load(model: Any, plan: Plan) -> str:
    """Return the name of the file that held them."""
    assert plan.origin
    folder = Path(plan.origin["path"])
    if plan.origin["kind"] == "checkpoint" and (folder / record.WEIGHTS).exists():
        names = record.Saved(folder).read().get("weight_names", [])
        _assign(model, plain.load_arrays(folder / record.WEIGHTS), names)
        return record.WEIGHTS
    misfits = []
    for name in _candidates(plan):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                _load_file(model, Path(plan.working_folder) / name)
        except Misfit as misfit:
            misfits.append(Misfit(f"{name} does not fit, as {misfit}"))
        else:
            return name
    raise misfits[0]


def _candidates(plan: Plan) -> list[str]:
    """The supervisor has unpacked the other job's files beside the user's uploads."""
    now = workdir.files(Path(plan.working_folder))
    found = sorted(
        name
        for name, stamp in plan.inputs.items()
        if name.endswith((".keras", ".h5", ".hdf5", SAVED_MODEL))
        if now.get(name) == stamp and not (uploads_folder(plan) / name).exists()
    )
    exported = [name for name in (export.WEIGHTS, export.LAST_MODEL, export.MODEL) if name in found]
    if exported:
        return exported + [name for name in found if _PART.fullmatch(name) and name not in exported]
    if not found:
        raise Misfit("it holds no Keras model or weights file, or one of this job's files has taken that file's name")
    if len(found) > 1:
        raise Misfit(f"it holds several files of weights ({', '.join(found[:5])}), and none is {export.MODEL}")
    return found


def _assign(model: Any, arrays: list[Any], names: list[str]) -> None:
    difference = variables.weights_difference([list(array.shape) for array in arrays], names, model)
    if difference:
        raise Misfit(difference)
    variables.assign(list(model.weights), arrays)


def _load_file(model: Any, path: Path) -> None:
    if path.name == SAVED_MODEL:
        modules = (base.__module__.partition(".")[0] for base in type(model).__mro__)
        models = importlib.import_module(f"{next(name for name in modules if name in KERAS_PACKAGES)}.models")
        weights = list(models.load_model(str(path.parent), compile=False).weights)
        _assign(model, variables.read(weights), variables.names(weights))
        return
    saved = _saved_shapes(path)
    needed = {name: tuple(each.shape) for name, each in zip(variables.names(model.weights), model.weights)}
    current = [tuple(each.shape) for each in model.weights]
    surplus = collections.Counter(saved.values()) - collections.Counter(current)
    lacking = collections.Counter(current) - collections.Counter(saved.values())
    extra = [(name, shape) for name, shape in saved.items() if shape in surplus and "layers/" in name]
    try:
        _load_weights_alone(model, path)
    except (ValueError, KeyError) as error:
        name = next((name for name, shape in needed.items() if shape in lacking), None)
        if name is None:
            raise Misfit(f"its layers are arranged in another way ({' '.join(str(error).split())[:200]})") from error
        alike = [f", but has {other} of shape {shape}" for other, shape in extra if len(shape) == len(needed[name])]
        instead = alike[0] if alike else ""
        raise Misfit(f"it has nothing for {name} of shape {needed[name]}{instead}") from error
    if extra:  # which Keras would pass over in silence
        raise Misfit(f"the model has no place for its {extra[0][0]} of shape {extra[0][1]}")


def _load_weights_alone(model: Any, path: Path) -> None:
    was_built = model.built
    with contextlib.ExitStack() as stack:
        for optimizer in variables.optimizers(model).values():
            for each in {optimizer, getattr(optimizer, "inner_optimizer", optimizer)}:
                for method in ("load_own_variables", "_load_own_variables"):
                    stack.enter_context(probe.replaced(each, method, lambda store: None))
        model.built = True  # Keras refuses to load the weights of a model that only its train_step uses
        stack.callback(setattr, model, "built", was_built)
        model.load_weights(str(path))


def _saved_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    shapes = {}

    def visit(name: str, item: Any) -> None:
        if getattr(item, "shape", None) and "optimizer" not in name and "metrics" not in name:
            shapes[name] = tuple(item.shape)

    with contextlib.ExitStack() as stack:
        source: Any = str(path)
        if zipfile.is_zipfile(path):
            source = stack.enter_context(stack.enter_context(zipfile.ZipFile(path)).open(export.WEIGHTS))
        stack.enter_context(importlib.import_module("h5py").File(source, "r")).visititems(visit)
    return shapes
