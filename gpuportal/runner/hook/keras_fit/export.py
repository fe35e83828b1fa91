"""Save the trained model for model.tar.gz as the script exits."""

from __future__ import annotations

import contextlib
import warnings
from pathlib import Path
from typing import Any, Callable

from ... import archive, workdir
from ...exchange import Exchange
from ..process import Process
from . import portable

MODEL = archive.KERAS_MODEL
LAST_MODEL = "model.last.keras"
WEIGHTS = "model.weights.h5"


def export_model(model: Any, process: Process) -> None:
    exchange, plan, reporter = process.exchange, process.plan, process.reporter
    outputs = workdir.changed(workdir.files(Path(plan.working_folder)), plan.inputs)
    # A script that saves itself before each exit 85 may not do so after its last epochs.
    is_behind = plan.round > 0 and MODEL in outputs and outputs[MODEL][1] < process.began_ns
    if process.agree(bool(archive.own_archive(outputs)) or (MODEL in outputs and not is_behind)):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the script's log is no place for warnings about our calls
        notice = _Export(exchange, LAST_MODEL if is_behind else MODEL).write(model)
    if is_behind:
        reporter.notice_once(f"The script's {MODEL} is from an earlier process. {LAST_MODEL} is the model as it ended.")
    if notice:
        reporter.notice_once(notice)


class _Export:
    def __init__(self, exchange: Exchange, model_name: str) -> None:
        self._exchange = exchange
        self._model_name = model_name
        self._model_file = exchange.export / model_name

    def write(self, model: Any) -> str | None:
        """Save the model in the form that is easiest to load, and return what the user should know about it."""
        name = self._model_name
        needed = None
        with contextlib.suppress(Exception):  # Keras cannot serialise most subclassed models
            self._save(model.save, name)
            needed = portable.own_code(self._model_file)
        if needed == []:
            return None
        if needed:
            portable.uncompile(self._model_file)
            for_compiling, needed = needed, portable.own_code(self._model_file)
            if not needed:
                return (
                    f"{name} is saved uncompiled, so that it loads without the script's {', '.join(for_compiling)}. "
                    "Compile it before you evaluate or train it."
                )

        model.built = True  # Keras refuses to save the weights of a model that only its train_step uses
        self._save(model.save_weights, WEIGHTS)
        if self._save_traced(model):
            return (
                f"{name} holds the layers of {type(model).__name__} as an uncompiled functional model, so that it "
                f"loads without the script. For the class itself, build it and load {WEIGHTS}."
            )
        if needed:
            text = (
                f"{name} refers to the script's own code ({', '.join(needed)}), which load_model needs as "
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
            self._save(portable.as_functional(model).save, self._model_name, standalone=True)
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
