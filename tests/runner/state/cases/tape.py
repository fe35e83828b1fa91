"""Cases with tf.GradientTape."""

# ruff: noqa: B905

import numpy as np
import tensorflow as tf
from absl import flags
from driver import epochs, is_new_process
from tensorflow import keras


class Net(keras.Model):
    def __init__(self):
        super().__init__()
        rate = 0.3 if hasattr(keras, "random") else 0.0  # in a tf.function, Keras 2 keeps its draws inside a kernel
        self.blocks = [keras.layers.Dense(6), keras.layers.BatchNormalization(), keras.layers.Dropout(rate)]
        self.head = Scale()

    def call(self, x, training=False):
        for block in self.blocks:
            x = block(x, training=training)
        return self.head(x)


class Scale(keras.layers.Layer):
    def build(self, shape):
        self.inner = keras.layers.Dense(1)
        self._factor = self.add_weight(shape=(shape[-1],), name="factor")

    def call(self, x):
        return self.inner(x * self._factor)


class Lazy(tf.Module):
    def __call__(self, x, training=False):
        if not hasattr(self, "parts"):
            self.parts = [tf.Variable(tf.random.normal([x.shape[-1], 1]))]
            self.named = {"bias": tf.Variable(0.0)}
        return x @ self.parts[0] + self.named["bias"]


def data():
    return tf.data.Dataset.from_tensor_slices((np.random.rand(16, 4).astype("f"), np.ones((16, 1), "f"))).batch(8)


def sequential():
    layers = keras.layers
    return keras.Sequential([layers.Dense(3), layers.Dropout(0.3), layers.Dense(1)])


def step(model, optimizer, x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
    return loss


def case_exact_unbuilt_model_in_a_function():
    model, dataset, mean = Net(), data(), keras.metrics.Mean()
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5))
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer, step=tf.Variable(0))
    manager, writer = tf.train.CheckpointManager(checkpoint, "own", 1), tf.summary.create_file_writer("board")

    @tf.function
    def train_step(x, y):
        mean(step(model, optimizer, x, y))

    for epoch in epochs(5):
        for x, y in dataset:
            train_step(x, y)
        checkpoint.step.assign_add(1)
        manager.save()
        with writer.as_default():
            tf.summary.scalar("loss", mean.result(), epoch)
    return model.weights, mean.result(), checkpoint.step, checkpoint.save_counter


def case_exact_eager_with_changes():
    model, optimizer, dataset, losses = sequential(), keras.optimizers.SGD(0.1, 0.9), data(), []
    auc = keras.metrics.AUC()
    for epoch in epochs(5):
        for x, y in dataset:
            with tf.GradientTape() as tape:
                noise = tf.random.normal([8, 4]) + keras.random.normal([8, 4]) if hasattr(keras, "random") else 0
                loss = tf.reduce_mean((model(x + noise, training=True) - y) ** 2)
            gradients = tape.gradient(loss, model.trainable_weights)
            optimizer.apply_gradients(zip(gradients, model.trainable_weights))
            losses.append(loss)
            auc.update_state(x[:, 0] > 0.5, x[:, 1])
        optimizer.learning_rate = optimizer.learning_rate * 0.5
        if epoch == 0:
            weights, best = model.get_weights(), keras.models.clone_model(model)
            best.set_weights(weights)
            model.layers[1].rate = 0.5
            model.layers[0].trainable = False
            optimizer = keras.optimizers.RMSprop(0.01)
            model.predict(x, verbose=0)
    return model.weights, best.weights, weights, losses, auc.result()


def case_exact_functional():
    inputs = keras.Input((3, 4))
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.GRU(2, dropout=0.2)(inputs)))
    optimizer = keras.optimizers.Adam()
    for _ in epochs(4):
        step(model, optimizer, tf.random.normal([4, 3, 4]), 1.0)
    return model.weights


def case_exact_modules_and_generators():
    model, optimizer, generator = Lazy(), keras.optimizers.Adam(0.1), tf.random.Generator.from_seed(2)
    tf.random.get_global_generator().reset_from_seed(3)
    batches = iter(data().shuffle(2, seed=1).repeat())
    for _ in epochs(5):
        x, y = next(batches)
        step(model, optimizer, x + generator.normal([8, 4]) + tf.random.get_global_generator().normal([8, 4]), y)
    return model.trainable_variables


def case_exact_flags():
    values = flags.FlagValues()
    flags.DEFINE_float("rate", 1.0, "", flag_values=values)
    values(["train.py"])
    for _ in epochs(5):
        values.rate /= 2
    return values.rate


def case_inexact_traced_value():
    rate, weight = 1.0, tf.Variable(0.0)
    update = tf.function(lambda: weight.assign_add(rate))
    for _ in epochs(3):
        update()
        rate /= 2


def case_corrected_width():
    model, optimizer = keras.Sequential([keras.layers.Dense(3 if is_new_process() else 2)]), keras.optimizers.SGD()
    for _ in epochs(3, corrected=True):
        step(model, optimizer, tf.ones([1, 2]), 1.0)


def case_obstacle_random_iterator():
    batches = iter(data().map(lambda x, y: x + tf.random.normal([4])).repeat())
    for _ in epochs(3):
        next(batches)


def case_obstacle_table():
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    for epoch in epochs(3):
        table.insert(tf.constant(epoch, tf.int64), tf.constant(1, tf.int64))
