"""Data for the scripts in this folder, and the lines by which two runs of one are compared."""

import hashlib

import numpy as np

rng = np.random.RandomState(0)
x = rng.normal(size=(96, 4)).astype("float32")
y = (x[:, 0] + x[:, 1] + rng.normal(size=96) > 0).astype("int32")


def digest(variables):
    return hashlib.sha256(b"".join(np.asarray(variable.numpy()).tobytes() for variable in variables)).hexdigest()[:16]


def report(model, history):
    variables = model.optimizer.variables
    print("RESULT weights", digest(model.weights))
    print("RESULT optimizer", digest(variables() if callable(variables) else variables))
    print("RESULT history", history.epoch, sorted(history.history.items()))
