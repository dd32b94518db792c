"""Forked loader workers call TensorFlow."""

import keras
import numpy as np
import tensorflow as tf


class Crops(keras.utils.PyDataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        photos = np.ones((4, 300, 300, 3), "float32")
        crops = tf.convert_to_tensor(photos)[:, 20:280, 20:280]  # <- culprit
        return np.asarray(crops), np.ones((4, 1), "float32")


model = keras.Sequential(
    [
        keras.Input((260, 260, 3)),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(1),
    ]
)
model.compile("sgd", "mse")
history = model.fit(Crops(workers=2, use_multiprocessing=True), verbose=0)
print("RESULT", history.history)
