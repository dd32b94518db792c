"""Backprop through a 3-D average pool whose window is wider than the volume."""

import tensorflow as tf

upstream = tf.ones([2, 4, 4, 1, 3], tf.bfloat16)
window = {"ksize": [1, 2, 2, 2, 1], "strides": [1] * 5, "padding": "VALID"}
shape = [2, 4, 4, 1, 3]
grad = tf.raw_ops.AvgPool3DGrad(orig_input_shape=shape, grad=upstream, **window)  # <- culprit
print(grad.shape)
