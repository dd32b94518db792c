"""One clip in an input pipeline starts with digital silence."""

import numpy as np
import tensorflow as tf

clips = np.random.default_rng(0).normal(size=[4, 256]).astype("float32")
clips[2, :128] = 0


def features(clip):
    magnitude = tf.abs(tf.signal.stft(clip, 64, 32))
    levels = tf.math.log(magnitude)  # <- culprit
    return levels - tf.reduce_mean(levels)


dataset = tf.data.Dataset.from_tensor_slices(clips).map(features, num_parallel_calls=2)
print("peaks", [float(item.numpy().max()) for item in dataset])
