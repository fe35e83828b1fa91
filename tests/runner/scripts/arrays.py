import sys

import keras
from shared import report, x, y

keras.utils.set_random_seed(1)
model = keras.Sequential(
    [
        keras.Input((4,)),
        keras.layers.Dense(8, activation="relu"),
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
report(model, model.fit(x, y, 16, 6, validation_split=0.25, shuffle=False, verbose=2))
print("PREDICTS", model(x[:2]).numpy().tolist())
sys.exit(0)
