"""A Keras model with validation, fused Dense layers and a loop.

Example 21 has one negative pixel, unless `--mended`. With `--raise`, the script ends in an error.
"""

import sys

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
images = np.random.default_rng(0).uniform(1, 2, (32, 6, 7, 3)).astype("float32")
if "--mended" not in sys.argv:
    images[21, 4, 5, 2] = -0.9
labels = images.mean((1, 2, 3))


class Roots(keras.layers.Layer):
    """The negative pixel survives two of its five square roots."""

    def call(self, x):
        def body(turn, x):
            shift = tf.constant([1, 0, -0.7, 1, 1])[turn]
            return turn + 1, tf.sqrt(x + shift)  # the root

        return tf.while_loop(lambda turn, _: turn < 5, body, (0, x))[1]


model = keras.Sequential(
    [
        keras.Input((6, 7, 3)),
        Roots(name="roots"),
        keras.layers.Flatten(name="flat"),
        keras.layers.Dense(16, activation="relu", name="hidden"),
        keras.layers.Dense(1, name="head"),
    ]
)
model.compile(keras.optimizers.SGD(0.001), "mse", jit_compile=False)
held_out = images[:6], labels[:6]
model.fit(images, labels, 8, epochs=3, validation_data=held_out, shuffle=False, verbose=0)
for size in (1, 2, 3):
    tf.exp(tf.fill([size], 0.5 * size))  # repeated
if "--raise" in sys.argv:
    raise ValueError("no such checkpoint")
print("done")
