"""A saved model has one NaN, at [3, 4] of enc2's kernel. Run it twice: the first run only saves."""

import os

import keras
import numpy as np

if os.path.exists("damaged.keras"):
    model = keras.saving.load_model("damaged.keras")  # <- culprit
    print("RESULT", model.predict(np.ones((2, 8)), verbose=0))
else:
    stack = [keras.layers.Dense(16, "tanh", name=name) for name in ("enc1", "enc2")]
    model = keras.Sequential([keras.Input((8,)), *stack, keras.layers.Dense(1)])
    values = stack[1].kernel.numpy()
    values[3, 4] = np.nan
    stack[1].kernel.assign(values)
    model.save("damaged.keras")
