"""A graph pinned to a GPU is run on a CPU-only machine with soft placement off."""

import tensorflow as tf

graph = tf.Graph()
with graph.as_default():
    rows = tf.ones([4, 4])
    with tf.device("/GPU:0"):
        scores = tf.matmul(rows, rows)  # <- culprit

with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    tf.import_graph_def(graph.as_graph_def(), name="")
    print(session.run(scores.name))
