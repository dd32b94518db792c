"""An unknown category becomes NaN in pandas, and then an index."""

import keras
import numpy as np
import pandas as pd

keras.utils.set_random_seed(0)
towns = pd.Series(["north", "south", "east"] * 30)
towns[71] = "west"
codes = towns.map({"north": 0, "south": 1, "east": 2}).to_numpy("float32")[:, None]
model = keras.Sequential(
    [
        keras.Input((1,)),
        keras.layers.Embedding(3, 4),  # <- culprit
        keras.layers.Flatten(),
        keras.layers.Dense(1),
    ]
)
model.compile("adam", "mse")
history = model.fit(codes, np.ones(90), batch_size=16, shuffle=False, verbose=0)
print("RESULT", history.history["loss"])
