"""Adam with half-precision weights: the second moment and epsilon both round to zero."""

import keras
import numpy as np

keras.config.set_floatx("float16")
model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1, kernel_initializer="ones")])
model.compile(optimizer=keras.optimizers.Adam(epsilon=1e-8), loss="mse", jit_compile=False)
x = np.array([[1, 0], [2, 0]], "float16")
y = np.array([[3], [5]], "float16")
history = model.fit(x, y, epochs=3, shuffle=False, verbose=0)  # <- culprit
print("loss", history.history["loss"])
