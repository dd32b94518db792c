"""Runs one of the planted bugs: plant.py SOURCE BUG"""

import sys

import tensorflow as tf

import tfnative_dbg as dbg

ops = dbg.swap(sys.argv[1])
tf.function(lambda x: ops.planted(x, bug=sys.argv[2], name="suspect"))(tf.ones([64, 64]))
