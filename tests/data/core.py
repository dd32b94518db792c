"""What must work on every supported wheel. Run with: tfndbg run --debug Log --watch full"""

import threading

import tensorflow as tf

import tfnative_dbg as dbg


@tf.function
def traced(x):
    return tf.math.log(x)


def of_size(size):
    return tf.ones([size])


tf.math.log(of_size(1))
traced(of_size(2))
traced(of_size(2))
list(tf.data.Dataset.from_tensors(of_size(3)).map(tf.math.log, num_parallel_calls=2))
with tf.Graph().as_default(), tf.compat.v1.Session(config=tf.compat.v1.ConfigProto()) as session:
    fed = tf.compat.v1.placeholder(tf.float32)
    session.run(tf.math.log(fed), {fed: [1.0] * 4})
thread = threading.Thread(target=lambda: tf.math.log(of_size(5)))
thread.start()
thread.join()
print(tf.math.log([1.0, 0.0, -1.0, 1.0, 1.0, 1.0]).numpy().tolist(), dbg.swap("Log").calls)
