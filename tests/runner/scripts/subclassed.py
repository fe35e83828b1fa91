import keras
from shared import report, x, y


class Classifier(keras.Model):
    def __init__(self, width):
        super().__init__()
        self.hidden = keras.layers.Dense(width, activation="relu")
        self.dropout = keras.layers.Dropout(0.2)
        self.scores = keras.layers.Dense(2, activation="softmax")

    def call(self, inputs, training=False):
        return self.scores(self.dropout(self.hidden(inputs), training=training))


keras.utils.set_random_seed(1)
model = Classifier(8)
model.compile("adam", "sparse_categorical_crossentropy")
slower = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9)
report(model, model.fit(x, y, epochs=6, shuffle=False, callbacks=[slower], verbose=2))
print("PREDICTS", model(x[:2]).numpy().tolist())
