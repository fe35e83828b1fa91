import keras
import numpy as np
import tensorflow as tf

import checksums
import synthetic


class Softmax(tf.Module):
    def __init__(self):
        super().__init__()
        self.w = tf.Variable(tf.random.normal([synthetic.FEATURES, synthetic.CLASSES], stddev=0.1))
        self.b = tf.Variable(tf.zeros([synthetic.CLASSES]))

    def __call__(self, x):
        return x @ self.w + self.b


def train(model, optimizer, features, labels, n_epochs):
    noise = tf.random.Generator.from_seed(9)
    curve = []
    for e in range(1, n_epochs + 1):
        total = 0.0
        for batch in np.array_split(np.random.permutation(len(features)), 8):
            x = features[batch] + noise.normal([len(batch), synthetic.FEATURES], stddev=0.1)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels[batch], model(x)))
            variables = [model.w, model.b]
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
            total += loss
        curve.append(total.numpy() / 8)
        print("epoch", e, "loss", curve[-1])
    return curve


def main():
    np.random.seed(0)
    tf.random.set_seed(0)
    model = Softmax()
    optimizer = keras.optimizers.SGD(0.1, momentum=0.9)
    curve = train(model, optimizer, *synthetic.table(256), n_epochs=12)
    checksums.show(weights=[model.w, model.b], optimizer=optimizer.variables, history=curve)


if __name__ == "__main__":
    main()
