"""Trains a small Keras classifier. Try: tfndbg run --debug Relu --watch full examples/train.py"""

import keras
import numpy as np

keras.utils.set_random_seed(0)
points = np.random.default_rng(0).normal(size=(512, 2)).astype("float32")
outside_circle = (np.square(points).sum(axis=1) > 1.4).astype("int32")

model = keras.Sequential(
    [
        keras.Input((2,)),
        keras.layers.Dense(32, activation="relu"),
        keras.layers.Dense(2, activation="softmax"),
    ]
)


def cross_entropy(labels, probabilities):
    chosen = keras.ops.sum(keras.ops.one_hot(labels, 2) * probabilities, axis=-1)
    return -keras.ops.log(chosen)


# XLA would compile the step into one piece, and run no kernel of TensorFlow's.
model.compile(keras.optimizers.Adam(0.03), cross_entropy, jit_compile=False)
losses = model.fit(points, outside_circle, batch_size=64, epochs=5, verbose=0).history["loss"]
print(f"loss: {losses[0]:.3f} -> {losses[-1]:.3f}")
