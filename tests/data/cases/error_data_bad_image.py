"""One of the downloaded pictures is really a web page."""

import pathlib
import tempfile

import keras
import tensorflow as tf

folder = pathlib.Path(tempfile.mkdtemp(dir="."))
for number in range(40):
    picture = tf.io.encode_jpeg(tf.fill((8, 8, 3), tf.constant(number, tf.uint8))).numpy()
    (folder / f"leaf{number:02}.jpg").write_bytes(b"<html>gone</html>" if number == 27 else picture)


def load(path):
    pixels = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)  # <- culprit
    return tf.image.resize(pixels, (8, 8)) / 255, 1.0


files = tf.data.Dataset.list_files(str(folder / "*.jpg"), seed=0)
batches = files.map(load, num_parallel_calls=tf.data.AUTOTUNE).batch(4).prefetch(2)
model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(1)])
model.compile("adam", "mse")
print("RESULT", model.fit(batches, verbose=0).history)
