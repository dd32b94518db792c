"""A matmul pinned to a GPU that does not exist runs on the CPU without a word."""

import tensorflow as tf


@tf.function
def project(rows):
    with tf.device("/GPU:0"):
        return tf.matmul(rows, rows)  # <- culprit


print("asked for GPU:0, got", project(tf.ones([4, 4])).device)
