import time

import keras
import tensorflow as tf

import checksums
import synthetic

keras.utils.set_random_seed(4)
train_ds = tf.data.Dataset.from_tensor_slices(synthetic.table(256)).shuffle(256).batch(32)

model = keras.Sequential(
    [keras.layers.Dense(32, activation="relu"), keras.layers.Dropout(0.2), keras.layers.Dense(synthetic.CLASSES)]
)
loss_fn = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
optimizer = keras.optimizers.Adam(0.01)
mean_loss = keras.metrics.Mean()


@tf.function
def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = loss_fn(y, model(x, training=True))
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
    mean_loss(loss)


EPOCHS = 12
losses = []
for epoch in range(EPOCHS):
    start = time.time()
    mean_loss.reset_state()
    for x, y in train_ds:
        train_step(x, y)
    losses.append(float(mean_loss.result()))
    print(f"Epoch {epoch + 1}: loss {losses[-1]:.4f} in {time.time() - start:.2f} s")

checksums.show(weights=model.weights, optimizer=optimizer.variables, history=losses)
