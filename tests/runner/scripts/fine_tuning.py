"""Two fit calls with initial_epoch, and a loss of the script's own."""

import tempfile

import keras
from shared import report, x, y


def squared(truth, prediction):
    return keras.ops.square(keras.ops.cast(truth, "float32") - prediction[:, 0])


keras.utils.set_random_seed(1)
base = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, activation="relu")])
base.trainable = False
model = keras.Sequential([base, keras.layers.Dense(1)])
model.compile("adam", squared)
with tempfile.TemporaryDirectory() as folder:
    keep = keras.callbacks.ModelCheckpoint(f"{folder}/best.weights.h5", "loss", 0, True, True, mode="max")
    first = model.fit(x, y, epochs=3, shuffle=False, callbacks=[keep], verbose=2)
    model.load_weights(keep.filepath)
report(model, first)

base.trainable = True
model.compile(keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(0.01, 20)), squared)
report(model, model.fit(x, y, epochs=8, initial_epoch=first.epoch[-1] + 1, shuffle=False, verbose=2))
print("PREDICTS", model(x[:2]).numpy().tolist())
