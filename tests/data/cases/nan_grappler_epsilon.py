"""An epsilon protects the logarithm in eager mode; the graph optimiser folds it away."""

import tensorflow as tf


def log_survival(probability, power):
    remainder = (1.0 - probability**power) + 1e-8
    return tf.reduce_sum(tf.math.log(remainder))  # <- culprit


args = tf.constant([0.25, 1.0]), tf.constant([2.0, 2.0])
print("eager", log_survival(*args).numpy(), "graph", tf.function(log_survival)(*args).numpy())
