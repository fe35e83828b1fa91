"""A new model for each fold, with no seed but the split's."""

import keras
from shared import x, y
from sklearn.model_selection import KFold

for train, test in KFold(3, shuffle=True, random_state=0).split(x):
    keras.backend.clear_session()
    model = keras.Sequential([keras.layers.Dense(8, activation="relu"), keras.layers.Dense(1, activation="sigmoid")])
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(x[train], y[train], epochs=3, validation_data=(x[test], y[test]), verbose=2)
    assert abs(model.evaluate(x[test], y[test], verbose=0)[0] - history.history["val_loss"][-1]) < 1e-6
    print("RESULT", history.epoch, int(model.optimizer.iterations))
print("PREDICTS", model(x[:2]).numpy().tolist())
keras.backend.clear_session()
