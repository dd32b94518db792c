"""A distance loss where one anchor equals its positive: the loss is fine, the gradient is not."""

import tensorflow as tf

anchors = tf.Variable([[1.0, 2.0], [0.5, 0.5]])
positives = tf.constant([[4.0, 6.0], [0.5, 0.5]])


@tf.function
def step():
    with tf.GradientTape() as tape:
        gaps = anchors - positives
        distances = tf.norm(gaps, axis=1)  # <- culprit
        loss = tf.reduce_mean(distances)
    return loss, tape.gradient(loss, anchors)


loss, grad = step()
print("loss", loss.numpy(), "grad", grad.numpy().tolist())
