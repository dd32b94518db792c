"""A half-precision average: every value is 100, but the sum and the count both overflow."""

import tensorflow as tf

features = tf.nn.relu(tf.fill([1, 300, 300, 2], tf.constant(100.0, tf.float16)))
pooled = tf.reduce_mean(features, axis=[1, 2])  # <- culprit
print("gate", tf.sigmoid(pooled).numpy().tolist())
