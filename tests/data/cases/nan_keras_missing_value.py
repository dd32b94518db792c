"""A table with one empty cell goes to fit."""

import keras
import numpy as np

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
table = rng.normal(size=(400, 6)).astype("float32")
target = table.sum(axis=1, keepdims=True)
table[283, 4] = np.nan
model = keras.Sequential(
    [
        keras.Input((6,)),
        keras.layers.Dense(16, activation="relu"),
        keras.layers.BatchNormalization(),
        keras.layers.Dense(1),
    ]
)
model.compile("adam", "mse")
history = model.fit(table, target, epochs=3, verbose=0)  # <- culprit
print("RESULT", history.history["loss"], [int(np.isnan(w).sum()) for w in model.get_weights()])
