"""Made-up data with many wrong labels, so that models overfit early and their best epoch is not their last."""

import numpy as np

FEATURES = 16
CLASSES = 3


def table(count, seed=0):
    rng = np.random.RandomState(seed)
    x = rng.normal(size=(count, FEATURES)).astype("float32")
    y = x[:, :CLASSES].argmax(axis=1)
    wrong = rng.uniform(size=count) < 0.5
    y[wrong] = rng.randint(CLASSES, size=wrong.sum())
    return x, y.astype("int64")


def images(count, seed=0):
    x, y = table(count, seed)
    return x.reshape(count, 4, 4, 1), y
