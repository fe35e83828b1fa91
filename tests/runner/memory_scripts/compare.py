"""Train each named model twice, with Keras's own fit and with the runner's, and print how the two differ."""

import hashlib
import inspect
import json
import sys

import keras
import models
import numpy as np
import tensorflow as tf

is_exact = sys.argv[1] == "exact"
if "mirrored" in sys.argv:
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
if is_exact:
    tf.config.experimental.enable_op_determinism()
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
else:
    models.OPTIMIZER = "sgd"  # Adam makes a whole step of a gradient that is nothing but rounding


class Peak(keras.callbacks.Callback):
    """Of the last step, as TensorFlow's allocator has counted it."""

    def on_train_batch_begin(self, batch, logs=None):
        tf.config.experimental.reset_memory_stats("CPU:0")
        self.before = tf.config.experimental.get_memory_info("CPU:0")["current"]

    def on_train_batch_end(self, batch, logs=None):
        self.bytes = tf.config.experimental.get_memory_info("CPU:0")["peak"] - self.before


class Saver(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        self.model.save("middle.keras")
        self.loaded = keras.models.load_model("middle.keras")


def train(name, fit):
    keras.backend.clear_session()
    keras.utils.set_random_seed(1)
    model, arguments = getattr(models, name)()
    peak, saver = Peak(), Saver()
    callbacks = [*arguments.get("callbacks", []), peak, *([saver] if name == "sequential" else [])]
    history = fit(model, **{**arguments, "callbacks": callbacks, "verbose": 0})
    state = [np.array(each) for each in (*model.variables, *model.optimizer.variables, history.history["loss"])]
    if name == "sequential":
        lines = []
        model.summary(print_fn=lambda line, **_: lines.append(line))
        text = json.dumps([saver.loaded.get_config()["layers"][1]["config"], model.to_json().count("{"), lines])
        state += [np.frombuffer(hashlib.sha256(text.encode()).digest(), "uint8"), *saver.loaded.get_weights()]
        state += [model.predict_on_batch(models.X), np.array(model.evaluate(models.X, models.Y, verbose=0))]
    return state, peak.bytes


for name in sys.argv[2:]:
    plain, plain_peak = train(name, inspect.unwrap(keras.Model.fit))
    budgeted, peak = train(name, keras.Model.fit)
    pairs = list(zip(plain, budgeted, strict=True))
    result = {
        "name": name,
        "is_equal": all(one.tobytes() == other.tobytes() for one, other in pairs),
        "difference": max(float(np.abs(one.astype("float64") - other).max()) for one, other in pairs),
        "plain_peak": plain_peak,
        "peak": peak,
    }
    print("RESULT", json.dumps(result))
