"""Doubles the frame rate of some features with a vendor's op, and sums their spectrum."""

from pathlib import Path

import tensorflow as tf

vendor = tf.load_op_library(str(Path(__file__).with_name("vendor.so")))
tf.random.set_seed(0)
for length in range(100, 300):
    features = tf.random.normal([length, 64])
    frames = vendor.repeat_rows(features, times=2)
    energy = tf.reduce_sum(tf.abs(tf.signal.rfft(frames)))
print("energy", float(energy))
