"""Unbatch is given a flat index instead of rows of (id, begin, end)."""

import tensorflow as tf

index = tf.constant([7, 0, 2], tf.int64)
batch = {"batched_tensor": tf.ones([4, 2]), "batch_index": index}
out = tf.raw_ops.Unbatch(**batch, id=7, timeout_micros=1000)  # <- culprit
print(out)
