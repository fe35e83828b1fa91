"""The first epoch is the best one, so what the callbacks remember decides the outcome."""

import time
from pathlib import Path

import keras
from shared import digest, report, x, y


class Recorder(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.rates = []

    def on_epoch_end(self, epoch, logs=None):
        self.rates.append(float(self.model.optimizer.learning_rate))
        logs["score"] = -epoch
        print(epoch, file=diary)


run = Path("runs") / str(time.time())
run.mkdir(parents=True)
diary = Path("diary.txt").open("w")  # noqa: SIM115
keras.utils.set_random_seed(1)
model = keras.Sequential([keras.layers.Dense(8, activation="relu"), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.1, momentum=0.9), "mse")
recorder = Recorder()
callbacks = [
    recorder,
    keras.callbacks.EarlyStopping("score", patience=5, mode="max", restore_best_weights=True),
    keras.callbacks.ReduceLROnPlateau("score", patience=2, mode="max"),
    keras.callbacks.ModelCheckpoint(run / "best.keras", "score", save_best_only=True, mode="max"),
    keras.callbacks.ModelCheckpoint("epoch-{epoch}.weights.h5", save_weights_only=True),
    keras.callbacks.CSVLogger("log.csv"),
    keras.callbacks.TerminateOnNaN(),
]
report(model, model.fit(x, y, epochs=50, shuffle=False, callbacks=callbacks, verbose=2))
diary.close()
print("RESULT", recorder.rates, [Path(name).read_text() for name in ("diary.txt", "log.csv")])
print("RESULT", sorted(path.name for path in Path().glob("epoch-*")))
print("RESULT best", digest(keras.models.load_model(run / "best.keras").weights))
print("PREDICTS", model(x[:2]).numpy().tolist())
