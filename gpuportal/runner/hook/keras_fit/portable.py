"""Make a saved model load without the script's code, where that can be done."""

from __future__ import annotations

import json
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any, Iterator

import numpy as np

CONFIG = "config.json"
KERAS_PACKAGES = ("keras", "tf_keras")
PROBE_LENGTH = 32  # stands for each axis of any length


def own_code(saved: Path) -> list[str]:
    """Name the script's classes and functions that a .keras file refers to."""
    if not zipfile.is_zipfile(saved):  # old versions of Keras write HDF5
        return []
    with zipfile.ZipFile(saved) as content:
        return sorted(set(_own_names(json.loads(content.read(CONFIG)))))


def uncompile(saved: Path) -> None:
    """Drop the loss, metrics and optimizer from a .keras file, as `load_model(compile=False)` would."""
    draft = saved.with_suffix(".part")
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(draft, "w") as new:
        config = json.loads(old.read(CONFIG), object_hook=_without_compile_config)
        new.writestr(CONFIG, json.dumps(config))
        for member in old.infolist():
            if member.filename != CONFIG:
                with old.open(member) as source, new.open(member.filename, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
    draft.replace(saved)


def as_functional(model: Any) -> Any:
    """Return a subclassed model's layers as a functional model that predicts the same. Raises if there is none."""
    keras = sys.modules["keras"]
    shape = model.get_build_config()["input_shape"][1:]
    inputs = keras.Input(shape)
    traced = keras.Model(inputs, model.call(inputs), name=model.name)
    if {id(weight) for weight in traced.weights} != {id(weight) for weight in model.weights}:
        raise ValueError("Tracing `call` does not reach all of the model's weights.")
    probe = np.random.RandomState(0).rand(2, *(size or PROBE_LENGTH for size in shape)).astype("float32")
    expected, actual = (
        [np.asarray(output) for output in keras.tree.flatten(each(probe, training=False))] for each in (model, traced)
    )
    np.testing.assert_equal(actual, expected)
    return traced


def _without_compile_config(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != "compile_config"}


def _own_names(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        kind = config.get("class_name")
        if kind == "__lambda__":
            yield "a lambda"
        elif "module" in config and kind and not str(config["module"]).startswith(KERAS_PACKAGES):
            yield str(config["config"] if kind == "function" else kind)
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            yield from _own_names(item)
