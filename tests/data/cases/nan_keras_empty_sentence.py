"""One review is only punctuation, so every one of its tokens is masked."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
reviews = ["warm bread", "cold soup today", "kind staff", "slow queue"] * 16
reviews[37] = "?!"
stars = np.float32([1, 0, 1, 0] * 16)
words = keras.layers.TextVectorization(output_sequence_length=4)
words.adapt(reviews)
model = keras.Sequential(
    [
        keras.Input((), dtype="string"),
        words,
        keras.layers.Embedding(16, 8, mask_zero=True),
        keras.layers.GlobalAveragePooling1D(),  # <- culprit
        keras.layers.Dense(8, activation="tanh"),
        keras.layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile("adam", "binary_crossentropy")
history = model.fit(tf.constant(reviews), stars, batch_size=8, epochs=2, shuffle=False, verbose=0)
print("RESULT", history.history["loss"])
