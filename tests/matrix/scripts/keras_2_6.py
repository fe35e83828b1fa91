import random
from pathlib import Path

import numpy as np
import tensorflow as tf

import checksums
import synthetic

random.seed(1)
np.random.seed(1)
tf.random.set_seed(1)

train_ds = tf.data.Dataset.from_tensor_slices(synthetic.images(256)).shuffle(256).batch(32)

model = tf.keras.models.Sequential()
model.add(tf.keras.layers.Flatten(input_shape=(4, 4, 1)))
model.add(tf.keras.layers.Dense(32, activation="relu"))
model.add(tf.keras.layers.Dropout(0.25))
model.add(tf.keras.layers.Dense(synthetic.CLASSES, activation="softmax"))
model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
model.summary()

history = model.fit(
    train_ds,
    epochs=12,
    validation_data=synthetic.images(64, seed=1),
    callbacks=[tf.keras.callbacks.CSVLogger("log.csv")],
    verbose=2,
)
model.save("model.h5")
checksums.show(weights=model.weights, optimizer=model.optimizer.weights, history=history.history, log=Path("log.csv"))
