"""One shard among several was cut short while it was copied."""

import os
import tempfile

import tensorflow as tf

folder = tempfile.mkdtemp(dir=".")
shards = [f"{folder}/part-{number}.tfrecord" for number in range(6)]
for shard in shards:
    with tf.io.TFRecordWriter(shard) as writer:
        for value in range(20):
            writer.write(tf.io.serialize_tensor(tf.fill((16,), float(value))).numpy())
os.truncate(shards[4], 1030)
records = tf.data.TFRecordDataset(shards)  # <- culprit
batches = records.map(lambda record: tf.io.parse_tensor(record, tf.float32)).batch(8)
total = 0.0
for batch in batches:
    total += tf.reduce_sum(batch)
print("RESULT", float(total))
