"""The third derivative of a square written with ** at the point where its base is zero."""

import tensorflow as tf

stretch = tf.Variable(0.0)
with tf.GradientTape() as third:
    with tf.GradientTape() as second:
        with tf.GradientTape() as first:
            base = tf.sin(stretch)
            energy = base**2  # <- culprit
        d1 = first.gradient(energy, stretch)
    d2 = second.gradient(d1, stretch)
print("d2", d2.numpy(), "d3", third.gradient(d2, stretch).numpy())
