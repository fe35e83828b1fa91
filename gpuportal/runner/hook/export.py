"""Save the trained model for model.tar.gz as the script exits."""

from __future__ import annotations

import contextlib
import sys
import warnings
from pathlib import Path
from typing import Any, Callable

from .. import archive, workdir
from ..exchange import Exchange, Plan
from . import portable
from .report import Reporter

MODEL = "model.keras"
WEIGHTS = "model.weights.h5"


def export_model(model: Any, exchange: Exchange, plan: Plan, reporter: Reporter) -> None:
    crashed = hasattr(sys, "last_value")
    if crashed or exchange.stopping.exists():
        return
    outputs = workdir.changed(workdir.files(Path(plan.working_folder)), plan.inputs)
    if MODEL in outputs or archive.own_archive(outputs):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the script's log is no place for warnings about our calls
        notice = _Export(exchange).write(model)
    if notice:
        reporter.notice(notice)


class _Export:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._model_file = exchange.export / MODEL

    def write(self, model: Any) -> str | None:
        """Save the model in the form that is easiest to load, and return what the user should know about it."""
        needed = None
        with contextlib.suppress(Exception):  # Keras cannot serialise most subclassed models
            self._save(model.save, MODEL)
            needed = portable.own_code(self._model_file)
        if needed == []:
            return None
        if needed:
            portable.uncompile(self._model_file)
            for_compiling, needed = needed, portable.own_code(self._model_file)
            if not needed:
                return (
                    f"{MODEL} is saved uncompiled, so that it loads without the script's {', '.join(for_compiling)}. "
                    "Compile it before you evaluate or train it."
                )

        model.built = True  # Keras refuses to save the weights of a model that only its train_step uses
        self._save(model.save_weights, WEIGHTS)
        if self._save_traced(model):
            return (
                f"{MODEL} holds the layers of {type(model).__name__} as an uncompiled functional model, so that it "
                f"loads without the script. For the class itself, build it and load {WEIGHTS}."
            )
        if needed:
            text = (
                f"{MODEL} refers to the script's own code ({', '.join(needed)}), which load_model needs as "
                f"custom_objects, or for a lambda with safe_mode=False. {WEIGHTS} holds the weights alone."
            )
        else:
            text = (
                f"Keras could not serialise {type(model).__name__}, so model.tar.gz holds its weights as {WEIGHTS}. "
                "Build the model and call load_weights."
            )
        parts = self._save_parts(model)
        return f"{text} The models inside it are in {', '.join(parts)}." if parts else text

    def _save_traced(self, model: Any) -> bool:
        try:
            self._save(portable.as_functional(model).save, MODEL, standalone=True)
        except Exception:
            return False
        return True

    def _save_parts(self, model: Any) -> list[str]:
        """Such as a GAN's generator, which is what its user is after."""
        saved = []
        for attribute, part in sorted(vars(model).items()):
            if hasattr(part, "save_weights") and not attribute.startswith("_"):
                with contextlib.suppress(Exception):
                    self._save(part.save, f"model.{attribute}.keras", standalone=True)
                    saved.append(f"model.{attribute}.keras")
        return saved

    def _save(self, method: Callable[[str], None], name: str, standalone: bool = False) -> None:
        draft = self._exchange.root / name  # so that half a file is never packed
        method(str(draft))
        if standalone and portable.own_code(draft):
            raise ValueError(f"{name} would not load without the script.")
        draft.replace(self._exchange.export / name)
