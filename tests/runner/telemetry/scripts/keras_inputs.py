"""One fit for each kind of input that the arguments name. A batch takes PAUSE to make."""

import hashlib
import sys
import time

import numpy as np
import tensorflow as tf

keras = tf.keras
PAUSE, BATCHES = 0.04, 8
np.random.seed(1)
tf.random.set_seed(1)
getattr(keras.utils, "set_random_seed", bool)(1)
x, y = np.random.rand(BATCHES, 16, 4).astype("float32"), np.random.rand(BATCHES, 16, 1).astype("float32")


def batches():
    for batch in zip(x, y):  # noqa: B905
        time.sleep(PAUSE)
        yield batch


class Slow(keras.utils.Sequence):
    def __len__(self):
        return BATCHES

    def __getitem__(self, index):
        time.sleep(PAUSE)
        return x[index], y[index]


class Heavy(keras.layers.Layer):
    """Stands for a GPU that is busy for longer than a batch takes to make."""

    def call(self, inputs):
        with tf.control_dependencies(
            [tf.numpy_function(lambda _: np.float32(time.sleep(3 * PAUSE) or 0), [inputs], tf.float32)]
        ):
            return tf.identity(inputs)


def pipeline():
    shapes = (tf.TensorSpec((16, 4)), tf.TensorSpec((16, 1)))
    generated = tf.data.Dataset.from_generator(batches, output_signature=shapes)
    return generated.apply(tf.data.experimental.assert_cardinality(BATCHES))


def fit(data, *layers, compiling=None, **options):
    model = keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dense(8), keras.layers.Dropout(0.2)])
    model.add(keras.layers.Dense(1))
    model.compile("adam", "mse", **(compiling or {}))
    model.fit(data, epochs=2, verbose=0, **options)
    print("RESULT", hashlib.sha256(b"".join(each.tobytes() for each in model.get_weights())).hexdigest())
    return model


def turn_deterministic():
    model = fit(pipeline(), compiling={"steps_per_execution": 2})
    getattr(tf.config.experimental, "enable_op_determinism", bool)()
    model.fit(pipeline(), verbose=0)


def with_extras():
    callbacks = [
        keras.callbacks.ModelCheckpoint("last.weights.h5", save_weights_only=True),
        keras.callbacks.TensorBoard("logs", profile_batch=0),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: time.sleep(0.5)),
    ]
    fit(tf.data.Dataset.from_tensor_slices((x, y)), validation_data=pipeline(), callbacks=callbacks)


CASES = {
    "pipeline": lambda: fit(pipeline()),
    "sequence": lambda: fit(Slow(), shuffle=False),
    "several": lambda: fit(pipeline(), compiling={"steps_per_execution": 2}),
    "prefetched": lambda: fit(pipeline().prefetch(2), Heavy()),
    "extras": with_extras,
    "deterministic": turn_deterministic,
}
for name in sys.argv[1:]:
    CASES[name]()
