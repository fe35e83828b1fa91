import argparse

import keras
import tensorflow as tf

import checksums
import synthetic


def augment(image, label):
    image = tf.image.random_flip_left_right(image)
    return image + tf.random.normal(tf.shape(image), stddev=0.1), label


def make_model():
    inputs = keras.Input((4, 4, 1))
    x = keras.layers.Conv2D(8, 3, padding="same")(inputs)
    x = keras.layers.BatchNormalization()(x)
    x = keras.layers.Flatten()(keras.layers.ReLU()(x))
    return keras.Model(inputs, keras.layers.Dense(synthetic.CLASSES)(x))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    tf.config.experimental.enable_op_determinism()

    train_ds = (
        tf.data.Dataset.from_tensor_slices(synthetic.images(256))
        .shuffle(100)
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(args.batch_size)
        .prefetch(tf.data.AUTOTUNE)
    )
    val_ds = tf.data.Dataset.from_tensor_slices(synthetic.images(64, seed=1)).shuffle(64).batch(args.batch_size)

    model = make_model()
    model.compile(
        optimizer=keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(0.01, 100)),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    history = model.fit(train_ds, validation_data=val_ds, epochs=args.epochs)
    checksums.show(weights=model.weights, optimizer=model.optimizer.variables, history=history.history)


if __name__ == "__main__":
    main()
