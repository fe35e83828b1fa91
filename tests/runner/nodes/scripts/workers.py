"""Keras under MultiWorkerMirroredStrategy. Its data have one order and it draws nothing, so resumes can be compared."""

import hashlib

import numpy as np
import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
tf.keras.utils.set_random_seed(1)
x = np.random.RandomState(1).rand(64, 4).astype("float32")
data = tf.data.Dataset.from_tensor_slices((x, x.sum(axis=1, keepdims=True))).batch(16)
layers = tf.keras.layers


class Model(tf.keras.Sequential):
    """Keras 3 fails on several workers, with or without the runner, unless it is kept from these two reductions."""

    def _maybe_symbolic_build(self, **_):
        pass

    def train_step(self, batch):
        return {name: value[None] for name, value in super().train_step(batch).items()}


with strategy.scope():
    kind = Model if hasattr(tf.keras, "ops") else tf.keras.Sequential
    model = kind([tf.keras.Input((4,)), layers.Dense(8), layers.BatchNormalization(), layers.Dense(1)])
    model.compile("adam", "mse")

history = model.fit(data, epochs=5, verbose=2)
weights = b"".join(each.numpy().tobytes() for each in model.trainable_weights)
print("RESULT", hashlib.sha256(weights).hexdigest(), history.history["loss"])
