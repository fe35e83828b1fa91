"""Runs on TensorFlow 2.6 too."""

import tensorflow as tf
from shared import report, x, y

tf.random.set_seed(1)
train = tf.data.Dataset.from_tensor_slices((x, y)).filter(lambda *_: True).batch(16).prefetch(2)
held_out = tf.data.Dataset.from_tensor_slices((x[:32], y[:32])).batch(16)
scale = tf.keras.layers.Normalization()
scale.adapt(x)
seeded = tf.keras.initializers.GlorotUniform
model = tf.keras.Sequential(
    [
        tf.keras.Input((4,)),
        scale,
        tf.keras.layers.Dense(8, activation="relu", kernel_initializer=seeded(1)),
        tf.keras.layers.Dense(2, kernel_initializer=seeded(2)),
    ]
)
model.compile(
    optimizer=tf.keras.optimizers.Adam(0.01),
    loss=tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy"],
)
halve = tf.keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=2, min_delta=10)
report(model, model.fit(train.cache(), epochs=6, validation_data=held_out, callbacks=[halve], verbose=2))
print("PREDICTS", model(x[:2]).numpy().tolist())
