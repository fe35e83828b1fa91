"""Named inputs and outputs, a vocabulary, mixed precision, a distribution strategy and BackupAndRestore."""

import keras
import tensorflow as tf
from shared import report, x, y

keras.utils.set_random_seed(1)
keras.mixed_precision.set_global_policy("mixed_float16")
reviews = tf.constant([["good film" if label else "bad film"] for label in y])
with tf.distribute.MirroredStrategy().scope():
    words = keras.layers.TextVectorization(output_sequence_length=2)
    words.adapt(reviews)
    text, numbers = keras.Input((1,), dtype="string", name="text"), keras.Input((4,), name="numbers")
    meaning = keras.layers.Flatten()(keras.layers.Embedding(8, 2)(words(text)))
    both = keras.layers.Concatenate()([meaning, keras.layers.Dense(2)(numbers)])
    outputs = {name: keras.layers.Dense(1, name=name, dtype="float32")(both) for name in ("a", "b")}
    model = keras.Model({"text": text, "numbers": numbers}, outputs)
    model.compile("adam", {"a": "mse", "b": "mae"})
data = tf.data.Dataset.from_tensor_slices(({"text": reviews, "numbers": x}, {"a": y, "b": y})).batch(16)
report(model, model.fit(data, epochs=6, callbacks=[keras.callbacks.BackupAndRestore("backup")], verbose=2))
