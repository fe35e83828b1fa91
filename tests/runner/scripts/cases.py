"""Small training scripts for starts.py, each with the places at which it is evicted. They run on TensorFlow 2.6 too."""

import collections
import os
import random
from unittest import mock

import numpy as np
import tensorflow as tf
from shared import digest, x, y
from tensorflow import keras

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
IS_KERAS_3 = hasattr(keras, "ops")
losses = []
steps_seen = 0


def forget():
    global steps_seen
    losses.clear()
    steps_seen = 0


def case(*places, seeded=True):
    def decorate(function):
        def run():
            if seeded:
                random.seed(1)
                np.random.seed(1)
                tf.random.set_seed(1)
            return function()

        run.places, run.is_seeded = places, seeded
        return run

    return decorate


def network(*layers, optimizer="adam", **options):
    hidden = [keras.layers.Dense(8, activation="relu"), keras.layers.Dropout(0.3)]
    model = keras.Sequential([*hidden, *layers, keras.layers.Dense(1, dtype="float32")])
    model.compile(optimizer, "mse", metrics=["mae"], **options)
    return model


def outcome(model, *more):
    return repr([digest(model.weights), model.history.epoch, model.history.history, *more])


def fit(*data, model=None, epochs=3, **options):
    model = model or network()
    model.fit(*data, epochs=epochs, verbose=0, **options)
    return outcome(model)


def rows():
    return tf.data.Dataset.from_tensor_slices((x, y))


def jitter(features, label):
    return features + tf.random.normal(tf.shape(features)), label


def noisy_batches():
    while True:
        picked = np.random.randint(96, size=16)
        yield x[picked], y[picked]


class Noisy(keras.utils.Sequence):
    def __init__(self, noise=1.0, **options):
        super().__init__(**options)
        self.order, self.noise = np.arange(96), noise

    def __len__(self):
        return 6

    def __getitem__(self, index):
        picked = self.order[index * 16 : index * 16 + 16]
        return x[picked] + (np.random.normal(size=(16, 4)).astype("float32") if self.noise else 0), y[picked]

    def on_epoch_end(self):
        np.random.shuffle(self.order)


@case((0, 3), (1, 4), (2, 6))
def arrays():
    """Evicted before the short batch, after it, and in the validation."""
    return fit(x, y, 20, validation_split=0.25, validation_batch_size=10)


@case((2, 0), (2, 3))
def shuffled():
    return fit(rows().shuffle(96).map(jitter).batch(16).prefetch(2), validation_data=rows().shuffle(96).batch(40))


@case((1, 2), (2, 0))
def repeated():
    return fit(rows().shuffle(50).repeat().map(jitter).batch(16), steps_per_epoch=4)


@case((0, 2), (2, 6), (3, 0))
def unknown_length():
    data = rows().filter(lambda *_: True).shuffle(96)
    return fit(data.batch(16), epochs=4, validation_data=data.batch(48), validation_freq=2)


@case((2, 1))
def cached():
    return fit(rows().shuffle(96).cache().shuffle(20).batch(16))


@case((1, 2), (2, 0))
def sequence():
    return fit(Noisy(), validation_data=Noisy())


@case((1, 3))
def workers():
    if IS_KERAS_3:
        return fit(Noisy(0, workers=2))
    return fit(Noisy(0), workers=2, shuffle=False)


@case((1, 0), (2, 2))
def generator():
    return fit(noisy_batches(), steps_per_epoch=5)


@case((3, 2))
def earlier_calls():
    data, model = rows().shuffle(96).batch(16), network()
    return [fit(data, model=model, epochs=2), fit(data, model=model, epochs=2)]


@case((2, 2))
def stopped_in_mid_epoch():
    data, model = Noisy(0), network()

    def stop(batch, logs):
        model.stop_training = int(model.optimizer.iterations.numpy()) == 8

    first = fit(data, model=model, callbacks=[keras.callbacks.LambdaCallback(on_batch_end=stop)])
    return [first, fit(data, model=model, epochs=2)]


@case((2, 2))
def fit_in_a_loop():
    model = network()
    return [fit(x, y, 20, model=model, epochs=1) for _ in range(4)]


@case((1, 4))
def several_steps_at_once():
    return fit(rows().shuffle(96).batch(16), model=network(steps_per_execution=4))


@case((1, 1))
def eager():
    return fit(rows().shuffle(96).batch(32), model=network(run_eagerly=True), epochs=2)


@case((1, 3), seeded=False)
def unseeded_arrays():
    order = tf.random.shuffle(tf.range(96)).numpy()
    return fit(x[order[:80]], y[order[:80]], 16)


@case((2, 3), seeded=False)
def unseeded_shuffle():
    data = rows().shuffle(96).batch(16)
    augmented = tf.data.Dataset.range(8).map(lambda _: tf.random.uniform([]))
    varies = [[str(item) for item in each] != [str(item) for item in each] for each in (data, augmented)]
    assert varies == [True, True]
    return fit(data)


@case((1, 2), (2, 0))
def noise_in_the_step():
    generator, weight = tf.random.Generator.from_seed(3), tf.Variable(1.0, trainable=False)
    mean = keras.metrics.Mean()

    class Noised(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(4)

        def train_step(self, batch):
            shape = tf.shape(batch)
            noise = tf.random.normal(shape) + tf.random.truncated_normal(shape) + generator.normal(shape)
            noise += tf.cast(tf.random.uniform([], 0, 5, tf.int32), tf.float32)
            with tf.GradientTape() as tape:
                loss = weight * tf.reduce_mean((self.dense(batch + noise) - batch) ** 2)
            self.optimizer.apply_gradients(zip(tape.gradient(loss, self.dense.weights), self.dense.weights))  # noqa: B905
            mean.update_state(loss)
            return {"error": mean.result()}

    model = Noised()
    model.compile("adam")
    anneal = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: weight.assign(weight * 0.5))
    return fit(tf.data.Dataset.from_tensor_slices(x).batch(20), model=model, callbacks=[anneal])


@case((1, 3))
def mirrored():
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = network(keras.layers.BatchNormalization())
    return fit(rows().shuffle(96).batch(16), model=model)


@case((1, 3))
def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        options = {"use_ema": True, "gradient_accumulation_steps": 4} if IS_KERAS_3 else {}
        return fit(x, y, 16, model=network(optimizer=keras.optimizers.Adam(**options)))
    finally:
        keras.mixed_precision.set_global_policy("float32")


@case((1, 2), (2, 0))
def callbacks_with_state():
    class Tracker:
        best = np.inf

    class Counting(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            self.recent, self.events = collections.deque(maxlen=3), []

        def on_epoch_begin(self, epoch, logs=None):
            self.events.append(epoch)

        def on_train_batch_end(self, batch, logs=None):
            global steps_seen
            steps_seen += 1
            losses.append(logs["loss"] + np.random.rand())
            self.recent.append(logs["loss"])
            tracker.best = min(tracker.best, logs["loss"])

    tracker, counting, model = Tracker(), Counting(), network()
    slower = keras.callbacks.LearningRateScheduler(lambda epoch, rate: float(rate) * 0.9 / (1 + steps_seen))
    fit(x, y, 16, model=model, callbacks=[counting, slower, keras.callbacks.CSVLogger("log.csv")])
    with open("log.csv") as log:  # noqa: PTH123
        return outcome(model, losses, steps_seen, counting.events, counting.recent, tracker.best, log.read())


@case((2, 2), (3, 0))
def over_budget():
    with mock.patch.dict(os.environ, GPUPORTAL_REPLAY_SECONDS="0"):
        model = network()
        fit(Noisy(), model=model, epochs=4)
    return [int(model.optimizer.iterations.numpy()), model.history.epoch]


@case((2, 2))
def other_batches():
    entropy = np.random.RandomState(int.from_bytes(os.urandom(4), "big"))
    return fit(((entropy.normal(size=(16, 4)), y[:16]) for _ in range(99)), steps_per_epoch=5)


@case((1, 2), seeded=False)
def unseeded_augmentation():
    return fit(rows().map(jitter).batch(16))


@case((1, 2))
def uncountable_op():
    return fit(x, y, 16, model=network(keras.layers.Lambda(lambda h: h * tf.random.gamma([], 2.0), lambda s: s)))


@case((2, 2))
def callback_reads_the_data():
    data = rows().shuffle(96).batch(16)
    return fit(data, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: list(data.take(1)))])


@case((1, 2))
def callback_keeps_an_object():
    class Keeper(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.rates = iter([0.1, 0.2])

    return fit(x, y, 16, callbacks=[Keeper()])


@case((1, 0), (2, 2))
def sequence_with_a_shape():
    data = Noisy()
    data.shape = (4,)
    return fit(data)


@case((1, 2), (2, 6))
def noise_in_the_validation():
    noise = keras.layers.Lambda(lambda h: h + tf.random.normal(tf.shape(h)), lambda shape: shape)
    return fit(x, y, 16, model=network(noise), validation_data=(x, y), validation_batch_size=16)


@case((1, 2), (2, 0), (4, 2))
def seeded_again():
    """A new seed and a cleared session both begin the draws of a traced op again."""
    model = network(keras.layers.Lambda(lambda h: h + tf.random.normal(tf.shape(h)), lambda shape: shape))
    clear = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epoch or keras.backend.clear_session())
    first = fit(x, y, 16, model=model, callbacks=[clear])
    tf.random.set_seed(1)
    return [first, fit(x, y, 16, model=model)]


@case((4, 2))
def shuffled_and_repeated_at_once():
    data, model = rows().apply(tf.data.experimental.shuffle_and_repeat(96, 1)).batch(16), network()
    return [fit(data, model=model), fit(data, model=model)]


@case((1, 2), (2, 0))
def callback_draws_beside_a_sequence():
    show = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: random.random())
    return fit(Noisy(), callbacks=[show], shuffle=False)  # Keras 2 would shuffle with `random`


@case((1, 2))
def callback_shares_a_generator():
    show = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: np.random.randint(96))
    return fit(Noisy(0), callbacks=[show])


@case((1, 0))
def callback_changes_the_input():
    data = Noisy()
    return fit(data, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: setattr(data, "noise", 0))])


@case((1, 2))
def shared_seed_in_a_map():
    def shift(features, label):
        return features + keras.random.uniform(()), label

    return fit(rows().map(shift).batch(8).prefetch(8))


@case((2, 2))
def cached_validation():
    return fit(x, y, 16, epochs=4, validation_data=rows().shuffle(96).cache().batch(7), validation_freq=2)
