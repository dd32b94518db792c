"""A reloaded SavedModel audio front end is given silence."""

import tempfile

import tensorflow as tf


class FrontEnd(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([256])])
    def __call__(self, clip):
        magnitude = tf.abs(tf.signal.stft(clip, 64, 32))
        levels = tf.math.log(magnitude)  # <- culprit
        return levels - tf.reduce_mean(levels)


with tempfile.TemporaryDirectory() as folder:
    tf.saved_model.save(FrontEnd(), folder)
    restored = tf.saved_model.load(folder)
    print("peak", restored(tf.zeros([256])).numpy().max())
