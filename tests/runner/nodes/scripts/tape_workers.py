"""A GradientTape loop under MultiWorkerMirroredStrategy."""

import numpy as np
import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
x = np.random.RandomState(strategy.cluster_resolver.task_id).rand(16, 4).astype("float32")
with strategy.scope():
    model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.BatchNormalization(center=False, scale=False)])
    weights = tf.Variable(tf.zeros((4, 1)), aggregation=tf.VariableAggregation.MEAN)


def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.matmul(model(x, training=True) + x, weights) - 1) ** 2)
    weights.assign_sub(0.1 * tape.gradient(loss, weights))


train = tf.function(lambda: strategy.run(step))
for epoch in range(5):
    print("epoch", epoch)
    train()
print("RESULT", weights.numpy().tolist(), [each.tolist() for each in model.get_weights()])
