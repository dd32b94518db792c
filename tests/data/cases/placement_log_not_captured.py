"""Placement logging bypasses sys.stdout, sys.stderr and the Python logger, as in a notebook."""

import contextlib
import io
import logging

import tensorflow as tf

seen = io.StringIO()
tf.get_logger().addHandler(logging.StreamHandler(seen))
tf.get_logger().setLevel(logging.DEBUG)
tf.debugging.set_log_device_placement(True)
rows = tf.ones([4, 4])
with contextlib.redirect_stdout(seen), contextlib.redirect_stderr(seen):
    tf.matmul(rows, rows)  # <- culprit
print("MatMul placement captured in Python:", "MatMul" in seen.getvalue())
