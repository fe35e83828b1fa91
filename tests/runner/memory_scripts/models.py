"""Models and their data, by name. Each function returns a model and the arguments of its fit."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BATCH, LENGTH, WIDTH, DEPTH = 64, 64, 32, 4
OPTIMIZER = "adam"
generator = np.random.default_rng(0)
X = generator.normal(size=(2 * BATCH, LENGTH, WIDTH)).astype("float32")
Y = generator.normal(size=(2 * BATCH, 1)).astype("float32")
TOKENS = generator.integers(1, 50, (2 * BATCH, LENGTH)) * (np.arange(LENGTH) < generator.integers(9, 64, (128, 1)))
ARRAYS = {"x": X, "y": Y, "batch_size": BATCH, "shuffle": False}


def block():
    return [
        layers.Dense(WIDTH, kernel_regularizer="l2", activity_regularizer=keras.regularizers.L2(1e-4)),
        layers.BatchNormalization(),
        layers.Activation("tanh"),
        layers.Dropout(0.2),
    ]


def stack(depth=DEPTH):
    return [layer for _ in range(depth) for layer in block()]


def head():
    return [layers.GlobalAveragePooling1D(), layers.Dense(1)]


def through(parts, x):
    for part in parts:
        x = part(x)
    return x


def compiled(model, **options):
    model.compile(**{"optimizer": OPTIMIZER, "loss": "mse", "jit_compile": False, **options})
    return model


class Penalised(layers.Layer):
    def __init__(self):
        super().__init__()
        self.parts, self.seeds = block(), keras.random.SeedGenerator(5)

    def call(self, x):
        y = keras.ops.silu(through(self.parts, x))
        self.add_loss(0.01 * keras.ops.mean(keras.ops.square(y)))
        return x + y * keras.random.uniform(keras.ops.shape(y), seed=self.seeds)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.parts = [*(Penalised() for _ in range(DEPTH)), *head()]

    def call(self, x):
        return through(self.parts, x)


class TwoTapes(keras.Sequential):
    """Two updates for each batch, as in a GAN, with stateful noise."""

    def train_step(self, data):
        for _ in range(2):
            with tf.GradientTape() as tape:
                noisy = data[0] + tf.random.normal(tf.shape(data[0]), seed=1)
                loss = self.compute_loss(y=data[1], y_pred=self(noisy, training=True))
            self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def sequential(**options):
    return compiled(keras.Sequential([*stack(), *head()]), **options), ARRAYS


def eager():
    return sequential(run_eagerly=True)


def eager_with_a_changing_rate():
    model, arguments = eager()
    change = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: setattr(model.layers[3], "rate", 0.5))
    return model, {**arguments, "callbacks": [change], "epochs": 2}


def eager_with_own_code():
    return compiled(Subclassed(), run_eagerly=True), ARRAYS


def xla():
    return sequential(jit_compile=True)


def several_steps():
    return sequential(steps_per_execution=2)


def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    parts = stack()
    for part in parts:
        part.activity_regularizer = None  # Keras itself cannot add its float16 loss to the others
    return compiled(keras.Sequential([*parts, *head()])), ARRAYS


def mirrored():
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        return sequential()


def subclassed():
    return compiled(Subclassed()), ARRAYS


def two_tapes():
    return compiled(TwoTapes([keras.Input(X.shape[1:]), *stack(), *head()])), ARRAYS


def shared_skips_and_two_outputs():
    inputs, shared = [keras.Input(X.shape[1:]), keras.Input(X.shape[1:])], block()
    x = first = through(shared, inputs[0]) + through(shared, inputs[1])
    for _ in range(DEPTH):
        x = through([*shared, *block()], x) + first
    outputs = [through(head(), x), layers.Dense(1)(layers.GlobalMaxPooling1D()(x * first))]
    return compiled(keras.Model(inputs, outputs), loss=["mse", "mae"]), {**ARRAYS, "x": [X, -X], "y": [Y, Y]}


def transformer():
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(50, WIDTH, mask_zero=True)(tokens)
    for _ in range(3):
        attended = layers.MultiHeadAttention(2, 8, dropout=0.1)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization()(layers.Add()([x, attended]))
        x = layers.Add()([x, through([layers.Dense(64, "gelu"), layers.Dense(WIDTH), layers.Dropout(0.1)], x)])
    batches = ((TOKENS[:BATCH, :length], Y[:BATCH]) for length in (16, 24, 64))
    return compiled(keras.Model(tokens, through(head(), x))), {"x": batches, "steps_per_epoch": 3}


def backbone():
    base = keras.applications.MobileNet((32, 32, 3), alpha=0.25, include_top=False, weights=None)
    for layer in base.layers[:4]:
        layer.trainable = False
    images = keras.Input((64, 64, 3))
    parts = [layers.Conv2D(3, 1), layers.MaxPooling2D(), base, layers.Flatten(), layers.Dropout(0.3), layers.Dense(1)]
    # On a CPU, a convolution's gradient takes 30 MB of scratch at any batch size. The activations must outweigh it.
    data = tf.data.Dataset.from_tensor_slices((X[:, :, :, None].repeat(2, 2).repeat(3, 3), Y)).repeat(6)
    data = data.batch(6 * BATCH)
    return compiled(keras.Model(images, through(parts, images)), optimizer="sgd"), {"x": data}


def recurrent():
    return compiled(keras.Sequential([*stack(), layers.GRU(4), layers.Dense(1)])), ARRAYS
