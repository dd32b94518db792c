"""A scale that nothing keeps positive is optimised past zero."""

import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras

readings = 4.0 + 0.01 * tf.random.stateless_normal((200,), (3, 4))
centre = tf.Variable(4.0)
spread = tf.Variable(1.0)


def surprise():
    belief = tfp.distributions.Normal(centre, spread)
    return -tf.reduce_mean(belief.log_prob(readings))  # <- culprit


losses = tfp.math.minimize(surprise, 30, tf_keras.optimizers.Adam(0.15))
print("RESULT", losses.numpy()[[0, 5, -1]], spread.numpy())
