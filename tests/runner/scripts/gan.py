"""A model that is never built or called, with its own train_step and two optimizers."""

import keras
import tensorflow as tf
from shared import digest, x


class GAN(keras.Model):
    def __init__(self, generator, critic):
        super().__init__()
        self.generator, self.critic = generator, critic
        self.noise = keras.random.SeedGenerator(1)

    def compile(self, optimizers):
        super().compile()
        self.optimizers = optimizers

    def train_step(self, real):
        with tf.GradientTape(persistent=True) as tape:
            fake = self.critic(self.generator(keras.random.normal((16, 2), seed=self.noise)))
            losses = [-tf.reduce_mean(fake), tf.reduce_mean(fake) - tf.reduce_mean(self.critic(real))]
        for part, loss, optimizer in zip([self.generator, self.critic], losses, self.optimizers, strict=True):
            optimizer.apply(tape.gradient(loss, part.trainable_weights), part.trainable_weights)
        return {"g_loss": losses[0], "d_loss": losses[1]}


keras.utils.set_random_seed(1)
gan = GAN(
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(4)]),
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, activation="tanh")]),
)
gan.compile([keras.optimizers.Adam(), keras.optimizers.Adam()])
gan.fit(tf.data.Dataset.from_tensor_slices(x).batch(16), epochs=6, verbose=2)
print("RESULT", digest(gan.weights), [digest(optimizer.variables) for optimizer in gan.optimizers])
