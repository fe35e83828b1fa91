"""An ordinary script. Its step needs about 17 MB, so a budget of 10 MB has part of it recomputed."""

import hashlib
import random

import numpy as np
import tensorflow as tf
from tensorflow import keras

random.seed(3)
np.random.seed(3)
tf.random.set_seed(3)
generator = np.random.default_rng(0)
x = generator.normal(size=(1024, 32, 8)).astype("float32")
y = (x[:, :, 0].mean(axis=1) > 0).astype("int32")

inputs = keras.Input((32, 8))
hidden = keras.layers.Dense(16)(inputs)
for _ in range(6):
    block = keras.layers.Dense(16, kernel_regularizer="l2")(hidden)
    block = keras.layers.ReLU()(keras.layers.BatchNormalization()(block))
    hidden = keras.layers.Add()([hidden, keras.layers.Dropout(0.1)(block)])
model = keras.Model(inputs, keras.layers.Dense(2, "softmax")(keras.layers.GlobalAveragePooling1D()(hidden)))
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(tf.data.Dataset.from_tensor_slices((x, y)).shuffle(1024).batch(256), epochs=4, verbose=2)
print("WEIGHTS", hashlib.sha256(b"".join(each.tobytes() for each in model.get_weights())).hexdigest())
