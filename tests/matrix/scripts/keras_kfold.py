from pathlib import Path

import keras
import numpy as np
from sklearn.model_selection import KFold, train_test_split

import checksums
import synthetic

X, y = synthetic.table(448)
X, X_test, y, y_test = train_test_split(X, y, test_size=64)


def create_model():
    model = keras.Sequential(
        [
            keras.Input((synthetic.FEATURES,)),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dropout(0.2),
            keras.layers.Dense(synthetic.CLASSES, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


scores, histories, predictions = [], [], []
for fold, (train, val) in enumerate(KFold(3, shuffle=True).split(X), 1):
    keras.backend.clear_session()
    model = create_model()
    histories.append(model.fit(X[train], y[train], epochs=4, verbose=0).history)
    scores.append(model.evaluate(X[val], y[val], verbose=0))
    predictions.append(model(X_test).numpy())
    with open("folds.txt", "a") as f:
        f.write(f"fold {fold}: {scores[-1]}\n")

print(f"Loss: {np.mean(scores):.4f} +/- {np.std(scores):.4f}")
checksums.show(weights=model.weights, optimizer=model.optimizer.variables, history=histories)
checksums.show(scores=scores, predictions=predictions, log=Path("folds.txt"))
