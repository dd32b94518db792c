"""Plain SGD on features that were never scaled."""

import keras
import numpy as np

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
area = rng.uniform(30, 250, (512, 3)).astype("float32")
price = area @ np.float32([[3.0], [1.0], [0.5]])
model = keras.Sequential(
    [
        keras.Input((3,)),
        keras.layers.Dense(8),
        keras.layers.Dense(1),
    ]
)
optimizer = keras.optimizers.SGD(2e-4)  # <- culprit
model.compile(optimizer, "mse")
history = model.fit(area, price, epochs=3, verbose=0)
print("RESULT", history.history["loss"])
