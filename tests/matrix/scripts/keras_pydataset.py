import math
import random

import keras
import numpy as np

import checksums
import synthetic


class Augmented(keras.utils.PyDataset):
    def __init__(self, x, y, batch_size, **kwargs):
        super().__init__(**kwargs)
        self.x, self.y, self.batch_size = x, y, batch_size
        self.indices = np.arange(len(x))

    def __len__(self):
        return math.ceil(len(self.x) / self.batch_size)

    def __getitem__(self, index):
        chosen = self.indices[index * self.batch_size : (index + 1) * self.batch_size]
        x = self.x[chosen] * random.uniform(0.8, 1.2)
        return x + np.random.normal(0, 0.1, x.shape).astype("float32"), self.y[chosen]

    def on_epoch_end(self):
        np.random.shuffle(self.indices)


class Classifier(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = keras.layers.Dense(32, activation="gelu")
        self.dropout = keras.layers.Dropout(0.3)
        self.head = keras.layers.Dense(synthetic.CLASSES, activation="softmax")

    def call(self, x, training=False):
        return self.head(self.dropout(self.hidden(x), training=training))


class LossHistory(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.losses = []

    def on_epoch_end(self, epoch, logs=None):
        self.losses.append(logs["loss"])


if __name__ == "__main__":
    keras.utils.set_random_seed(11)
    model = Classifier()
    model.compile("rmsprop", "sparse_categorical_crossentropy")
    recorder = LossHistory()
    history = model.fit(Augmented(*synthetic.table(256), 32), epochs=12, callbacks=[recorder], verbose=2)
    checksums.show(
        weights=model.weights, optimizer=model.optimizer.variables, history=history.history, losses=recorder.losses
    )
