"""A GradientTape loop over shuffled data, with noise that is drawn eagerly and in its step. Runs on TensorFlow 2.6."""

import random
import sys

import numpy as np
import tensorflow as tf
from shared import digest, x, y

if "unseeded" not in sys.argv:
    random.seed(1)
    np.random.seed(1)
    tf.random.set_seed(1)
rows = tf.data.Dataset.from_tensor_slices((x, y.astype("float32")))
train = rows.shuffle(96).batch(20).prefetch(1)
extra = rows.shuffle(40).repeat(2).batch(32)
layers = tf.keras.layers
model = tf.keras.Sequential([tf.keras.Input((4,)), layers.Dense(8), layers.Dropout(0.2), layers.Dense(1)])
optimizer = tf.keras.optimizers.Adam()


@tf.function
def step(features, labels):
    features += tf.random.normal(tf.shape(features))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(features, training=True)[:, 0] - labels) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))  # noqa: B905
    return loss


for epoch in range(5):
    print(f"Epoch {epoch + 1}/5")
    for data in (train, extra, train.take(2)):
        for features, labels in data:
            loss = step(features * tf.random.uniform([]), labels)
print("RESULT", digest(model.weights), float(loss))
