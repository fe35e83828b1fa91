import keras
import numpy as np
from shared import report, x, y


def batches():
    while True:
        for first in range(0, 96, 16):
            yield x[first : first + 16], y[first : first + 16]


class Batches(keras.utils.Sequence):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return x[index * 16 : index * 16 + 16], y[index * 16 : index * 16 + 16]


def main():
    keras.utils.set_random_seed(1)
    inputs = keras.Input((4,))
    model = keras.Model(inputs, keras.layers.Dense(1, activation="sigmoid")(keras.layers.Dense(8)(inputs)))
    model.compile(keras.optimizers.RMSprop(), "binary_crossentropy", metrics=[keras.metrics.AUC(name="auc")])
    report(model, model.fit(Batches(workers=2), epochs=2, shuffle=False, class_weight={0: 1.0, 1: 2.0}))
    report(model, model.fit(batches(), steps_per_epoch=6, epochs=6, validation_data=batches(), validation_steps=2))
    print("PREDICTS", np.asarray(model(x[:2])).tolist())


if __name__ == "__main__":
    main()
