import tensorflow as tf
from tensorflow import keras

import checksums
import synthetic

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
keras.utils.set_random_seed(3)

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
print("Number of devices:", strategy.num_replicas_in_sync)
BATCH_SIZE = 16 * strategy.num_replicas_in_sync

dataset = tf.data.Dataset.from_tensor_slices(synthetic.table(300)).shuffle(300).repeat().batch(BATCH_SIZE)

with strategy.scope():
    model = keras.Sequential(
        [
            keras.Input((synthetic.FEATURES,)),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dense(synthetic.CLASSES, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.SGD(0.05, momentum=0.9), "sparse_categorical_crossentropy")

history = model.fit(dataset, epochs=12, steps_per_epoch=8, verbose=2)
checksums.show(weights=model.weights, optimizer=model.optimizer.variables, history=history.history)
