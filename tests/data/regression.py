"""A healthy linear regression, which streams to the address that it is given."""

import sys

import numpy as np
import tensorflow as tf

import tfnative_dbg as dbg

x = np.arange(60, dtype="float32").reshape(20, 3) / 60
y = x @ np.float32([[1, -1], [2, 0], [3, 1]])
weights = tf.Variable(tf.ones([3, 2]))


@tf.function
def train_step(x, y):
    with tf.GradientTape() as tape:
        with tf.name_scope("model"):
            predicted = tf.matmul(x, weights)
        loss = tf.reduce_mean(tf.square(predicted - y), name="loss")
    weights.assign_sub(0.1 * tape.gradient(loss, weights))
    return loss


with dbg.watch(stream=sys.argv[1]):
    losses = [train_step(x, y) for _ in range(80)]
print(f"{losses[50]:.3g}")
