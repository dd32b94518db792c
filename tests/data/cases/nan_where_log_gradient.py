"""tf.where hides a bad logarithm from the loss but not from the gradient."""

import tensorflow as tf

returns = tf.constant([2.0, -3.0, 4.0])
weight = tf.Variable(1.5)
with tf.GradientTape() as tape:
    logs = tf.math.log(returns)  # <- culprit
    utility = tf.where(returns > 0, weight * logs, 0.0)
    loss = tf.reduce_sum(utility)
print("loss", loss.numpy(), "grad", tape.gradient(loss, weight).numpy())
