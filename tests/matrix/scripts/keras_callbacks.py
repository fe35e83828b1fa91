from pathlib import Path

import keras
import matplotlib.pyplot as plt
from keras import layers

import checksums
import synthetic

keras.utils.set_random_seed(1337)

x_train, y_train = synthetic.table(256)
x_val, y_val = synthetic.table(64, seed=1)

model = keras.Sequential(
    [
        layers.Dense(64, activation="relu"),
        layers.Dropout(0.2),
        layers.Dense(synthetic.CLASSES, activation="softmax"),
    ]
)
model.compile(optimizer=keras.optimizers.Adam(0.03), loss="sparse_categorical_crossentropy", metrics=["accuracy"])

early_stopping = keras.callbacks.EarlyStopping(patience=9, restore_best_weights=True)
callbacks = [
    early_stopping,
    keras.callbacks.ReduceLROnPlateau(factor=0.7, patience=3),
    keras.callbacks.ModelCheckpoint("best.weights.h5", save_best_only=True, save_weights_only=True),
    keras.callbacks.CSVLogger("training.csv"),
]
history = model.fit(x_train, y_train, epochs=40, validation_data=(x_val, y_val), callbacks=callbacks, verbose=2)
checksums.show(weights=model.weights, optimizer=model.optimizer.variables, history=history.history)

plt.plot(history.history["loss"], label="train")
plt.plot(history.history["val_loss"], label="validation")
plt.legend()
plt.savefig("loss.png")
plt.show()

model.load_weights("best.weights.h5")
print("Best epoch:", early_stopping.best_epoch + 1)
checksums.show(best=[model.weights, early_stopping.best_epoch], log=Path("training.csv"))
