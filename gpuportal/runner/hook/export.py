"""Save the trained model for model.tar.gz as the script exits."""

from __future__ import annotations

import json
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any, Iterator

from .. import archive, workdir
from ..exchange import Exchange, Plan
from .report import Reporter, summary

MODEL = "model.keras"
WEIGHTS = "model.weights.h5"


def export_model(model: Any, exchange: Exchange, plan: Plan, reporter: Reporter) -> None:
    crashed = hasattr(sys, "last_value")
    if crashed or exchange.stopping.exists():
        return
    outputs = workdir.changed(workdir.files(Path(plan.working_folder)), plan.inputs)
    if MODEL in outputs or archive.own_archive(outputs):
        return

    def save(method: Any, name: str) -> None:
        draft = exchange.root / name  # so that half a file is never packed
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the script's log is no place for warnings about our call
            method(str(draft))
        draft.rename(exchange.export / name)

    try:
        save(model.save, MODEL)
    except Exception as error:
        save(model.save_weights, WEIGHTS)
        reporter.notice(
            f"Keras could not serialise the model ({summary(error)}), so model.tar.gz holds its weights as {WEIGHTS}. "
            "Build the model and call load_weights."
        )
        return
    custom = _custom_objects(exchange.export / MODEL)
    if custom:
        save(model.save_weights, WEIGHTS)
        reporter.notice(
            f"{MODEL} refers to the script's own code ({', '.join(custom)}), which load_model needs as custom_objects, "
            f"or for a lambda with safe_mode=False. model.tar.gz also holds the weights alone, as {WEIGHTS}."
        )


def _custom_objects(saved: Path) -> list[str]:
    if not zipfile.is_zipfile(saved):  # old versions of Keras write HDF5
        return []
    with zipfile.ZipFile(saved) as content:
        return sorted(set(_foreign_names(json.loads(content.read("config.json")))))


def _foreign_names(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        kind = config.get("class_name")
        if kind == "__lambda__":
            yield "a lambda"
        elif "module" in config and kind and not str(config["module"]).startswith(("keras", "tf_keras")):
            yield str(config["config"] if kind == "function" else kind)
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            yield from _foreign_names(item)
