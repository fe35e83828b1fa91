import keras
import tensorflow as tf

import checksums
import synthetic

keras.utils.set_random_seed(5)
train_ds = tf.data.Dataset.from_tensor_slices(synthetic.images(256)).cache().shuffle(256).batch(32)

base_model = keras.Sequential(
    [keras.Input((4, 4, 1)), keras.layers.Conv2D(8, 2, activation="relu"), keras.layers.BatchNormalization()]
)
base_model.trainable = False

inputs = keras.Input((4, 4, 1))
x = keras.layers.RandomFlip("horizontal")(inputs)
x = keras.layers.Flatten()(base_model(x))
x = keras.layers.Dropout(0.2)(x)
model = keras.Model(inputs, keras.layers.Dense(synthetic.CLASSES, activation="softmax")(x))

print("Fitting the top layer")
initial_epochs = 4
model.compile(keras.optimizers.Adam(), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(train_ds, epochs=initial_epochs, verbose=2)

print("Fitting the whole model")
base_model.trainable = True
model.compile(keras.optimizers.RMSprop(1e-4), "sparse_categorical_crossentropy", metrics=["accuracy"])
history_fine = model.fit(train_ds, epochs=initial_epochs + 8, initial_epoch=len(history.epoch), verbose=2)

checksums.show(
    weights=model.weights, optimizer=model.optimizer.variables, history=[history.history, history_fine.history]
)
