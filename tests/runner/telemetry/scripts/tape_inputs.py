"""A GradientTape loop of one epoch, eager and then compiled. A batch takes PAUSE to make."""

import time

import numpy as np
import tensorflow as tf

PAUSE, BATCHES = 0.04, 6
model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")


def data(count, pause):
    def batches():
        for _ in range(count):
            time.sleep(pause)
            yield np.ones((2, 4), "float32"), np.ones((2, 1), "float32")

    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False  # which would prefetch
    shapes = (tf.TensorSpec((2, 4)), tf.TensorSpec((2, 1)))
    return tf.data.Dataset.from_generator(batches, output_signature=shapes).with_options(options)


def error(x, y):
    return tf.reduce_mean((model(x) - y) ** 2)


def learn(x, y):
    with tf.GradientTape() as tape:
        loss = error(x, y)
    gradients = tape.gradient(loss, model.trainable_weights)
    model.optimizer.apply_gradients(zip(gradients, model.trainable_weights))  # noqa: B905
    return loss


def train(step, check):
    for epoch in range(1):
        for index, (x, y) in enumerate(data(BATCHES, PAUSE)):
            step(x, y)
            if index == 1:
                check(*next(iter(data(1, 1))))
            if index == 3:
                for batch in data(2, 0.5):
                    check(*batch)
        print("epoch", epoch)


train(learn, error)
compiled = tf.function(learn)
train(tf.function(lambda x, y: compiled(x, y)), tf.function(error))
