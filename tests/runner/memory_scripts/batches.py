"""One model with three sizes of batch, each from another kind of input."""

import models
import tensorflow as tf

data = tf.data.Dataset.from_tensor_slices((models.X, models.Y))
for arguments in (
    {"x": models.X, "y": models.Y, "batch_size": 32},
    {"x": data.batch(50)},
    {"x": ((models.X[:64], models.Y[:64]) for _ in range(2)), "steps_per_epoch": 2, "shuffle": False},
):
    models.sequential()[0].fit(**arguments, verbose=0)
