"""Fits in which the runner's own parts fail or the data are at fault, and a GPU that is only said to exist."""

import inspect
import sys
from unittest import mock

import keras
import models
import tensorflow as tf

models.OPTIMIZER = "sgd"


def part(name):
    return sys.modules[f"_gpuportal_runner.hook.recompute.{name}"]


def weights(fit):
    keras.utils.set_random_seed(1)
    model = models.compiled(keras.Sequential([*models.stack(2), *models.head()]))
    fit(model, **models.ARRAYS, verbose=0)
    return [each.numpy().tobytes() for each in model.variables]


def spoil(rewrite, flow, segments):
    rewrite._definition.node_def.add(name="gpuportal_recomputed_1", op="Identity", input=["missing:output:0"])


plain = weights(inspect.unwrap(keras.Model.fit))
with (
    mock.patch.object(tf.config, "list_logical_devices", return_value=["a GPU"]),
    mock.patch.object(part("allowance"), "_gpu_limits", return_value={"CPU:0": 5 << 20}),
    mock.patch.object(tf.config.experimental, "get_memory_info", return_value={"current": 0}),
):
    with mock.patch.object(part("dataflow"), "flows", side_effect=KeyError("planning")):
        print("SAME", weights(keras.Model.fit) == plain)
    with mock.patch.object(part("rewrite").Rewrite, "recompute", spoil):
        print("SAME", weights(keras.Model.fit) == plain)
    try:
        model = keras.Sequential([*models.stack(2), *models.head()])
        models.compiled(model, loss="sparse_categorical_crossentropy").fit(models.X, models.Y * 0 + 7, 64, verbose=0)
    except tf.errors.InvalidArgumentError as error:
        print("LABELS", "outside the valid range" in str(error), "recomputed" in str(error))
