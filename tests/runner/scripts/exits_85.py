"""Checkpoints itself every three of nine epochs, and asks to be run again: after its fit, or from inside a callback."""

import sys
from pathlib import Path

import keras
from shared import x, y

counter = Path("epochs.txt")
done = int(counter.read_text()) if counter.exists() else 0
if done:
    model = keras.models.load_model("model.keras")
else:
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")


def save_and_exit(epochs):
    if epochs % 3 == 0 and epochs < 9:
        model.save("model.keras")
        counter.write_text(str(epochs))
        sys.exit(85)


tell = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: print(f"After {int(model.optimizer.iterations)} steps"))
if sys.argv[1] == "after":
    model.fit(x, y, 16, epochs=3, callbacks=[tell], verbose=2)
    save_and_exit(done + 3)
else:
    leave = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: save_and_exit(epoch + 1))
    model.fit(x, y, 16, epochs=9, initial_epoch=done, callbacks=[tell, leave], verbose=2)
print("STEPS", int(model.optimizer.iterations))
print("PREDICTS", model(x[:2]).numpy().tolist())
