"""A classifier whose accuracy sticks. Try: tfndbg run examples/digits.py"""

import numpy as np
import tensorflow as tf

# Made-up digits: ten patterns of 28 by 28 pixels, with noise.
random = np.random.default_rng(0)
labels = random.integers(10, size=2000)
patterns = random.random((10, 784)) < 0.2
images = (patterns[labels] ^ (random.random((2000, 784)) < 0.3)).astype("float32")
targets = np.eye(10, dtype="float32")[labels]

weights = [
    tf.Variable(random.normal(0, 0.1, shape).astype("float32")) for shape in ((784, 64), (64, 10))
]


@tf.function
def train_step(batch, wanted):
    with tf.GradientTape() as tape:
        logits = tf.nn.relu(batch @ weights[0]) @ weights[1]
        scores = tf.exp(logits - tf.reduce_max(logits, axis=1, keepdims=True))
        probabilities = scores / tf.reduce_sum(scores, axis=1, keepdims=True)
        loss = -tf.reduce_sum(wanted * tf.math.log(probabilities))
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(0.05 * gradient)
    right = tf.argmax(logits, axis=1) == tf.argmax(wanted, axis=1)
    return loss, tf.reduce_mean(tf.cast(right, tf.float32))


for epoch in range(1, 4):
    steps = [train_step(images[i : i + 100], targets[i : i + 100]) for i in range(0, 2000, 100)]
    print(f"epoch {epoch}: accuracy {np.mean(steps, axis=0)[1]:.2f}")
