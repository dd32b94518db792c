"""Calls the custom op. The right answer is [3, 5, 7, 4]."""

from pathlib import Path

import tensorflow as tf

import tfnative_dbg as dbg

ops = dbg.swap(Path(__file__).with_name("moving_sum.cc"))
print(ops.moving_sum(tf.constant([1.0, 2.0, 3.0, 4.0]), window=2).numpy().tolist())
