"""A kernel's C++ warning never reaches a handler on TensorFlow's Python logger."""

import io
import logging

import tensorflow as tf

seen = io.StringIO()
tf.get_logger().addHandler(logging.StreamHandler(seen))
tf.get_logger().setLevel(logging.DEBUG)
tf.linalg.cholesky(-tf.eye(2))  # <- culprit
print("kernel warning captured in Python:", "Cholesky" in seen.getvalue())
