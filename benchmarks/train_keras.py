"""A convolutional network of 0.8 million parameters on made-up 28 by 28 images, in epochs of 16 steps.

Its arguments: the count of epochs, the batch size, and the seconds to wait after each step, as if for a GPU.
"""

import sys
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers

epochs, batch, wait = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])


class Timer(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.began = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        print(f"epoch {epoch + 1} took {time.perf_counter() - self.began:.3f} s")


class Wait(keras.callbacks.Callback):
    def on_train_batch_end(self, step, logs=None):
        time.sleep(wait)


keras.utils.set_random_seed(0)
images = np.random.rand(16 * batch, 28, 28, 1).astype("float32")
labels = np.random.randint(10, size=len(images))
dataset = tf.data.Dataset.from_tensor_slices((images, labels)).shuffle(len(images)).batch(batch).prefetch(2)

model = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.Conv2D(32, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(256, activation="relu"),
        layers.Dropout(0.3),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(dataset, epochs=epochs, callbacks=[Timer(), Wait()] if wait else [Timer()], verbose=2)
model.save("model.keras")
