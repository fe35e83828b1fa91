"""Train for 16 epochs of 6 steps. The answer is the optimizer's own count. Arguments: NAME SECONDS."""

import sys

import keras
import numpy
import witness


class Pace(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        witness.note("step", step=epoch)
        witness.work(int(sys.argv[2]))


model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(numpy.ones((48, 4)), numpy.ones(48), batch_size=8, epochs=16, verbose=2, callbacks=[Pace()])
witness.save("answer", b"%d" % int(model.optimizer.iterations))
print("answer", int(model.optimizer.iterations))
