import keras
import tensorflow as tf
from keras import layers, ops

import checksums
import synthetic

LATENT = 4


class Adversaries(keras.Model):
    def __init__(self):
        super().__init__()
        self.generator = keras.Sequential(
            [keras.Input((LATENT,)), layers.Dense(16, activation="relu"), layers.Dense(synthetic.FEATURES)]
        )
        self.critic = keras.Sequential(
            [keras.Input((synthetic.FEATURES,)), layers.Dense(16, activation="relu"), layers.Dense(1)]
        )
        self.seeds = keras.random.SeedGenerator(42)
        self.critic_loss = keras.metrics.Mean(name="critic_loss")
        self.generator_loss = keras.metrics.Mean(name="generator_loss")

    def compile(self, critic_optimizer, generator_optimizer):
        super().compile()
        self.critic_optimizer = critic_optimizer
        self.generator_optimizer = generator_optimizer

    def train_step(self, real):
        noise = keras.random.normal((ops.shape(real)[0], LATENT), seed=self.seeds)
        with tf.GradientTape(persistent=True) as tape:
            on_real, on_fake = self.critic(real), self.critic(self.generator(noise))
            critic_loss = ops.mean(ops.softplus(-on_real) + ops.softplus(on_fake))
            generator_loss = ops.mean(ops.softplus(-on_fake))
        weights = self.critic.trainable_weights
        self.critic_optimizer.apply(tape.gradient(critic_loss, weights), weights)
        weights = self.generator.trainable_weights
        self.generator_optimizer.apply(tape.gradient(generator_loss, weights), weights)
        self.critic_loss.update_state(critic_loss)
        self.generator_loss.update_state(generator_loss)
        return {"critic_loss": self.critic_loss.result(), "generator_loss": self.generator_loss.result()}


keras.utils.set_random_seed(2)
samples, _ = synthetic.table(256)
dataset = tf.data.Dataset.from_tensor_slices(samples).shuffle(1024).batch(32)

gan = Adversaries()
gan.compile(keras.optimizers.Adam(3e-3, beta_1=0.5), keras.optimizers.Adam(1e-3, beta_1=0.5))
history = gan.fit(dataset, epochs=12, verbose=2)
checksums.show(
    weights=[gan.generator.weights, gan.critic.weights],
    optimizer=[gan.generator_optimizer.variables, gan.critic_optimizer.variables],
    history=history.history,
)
