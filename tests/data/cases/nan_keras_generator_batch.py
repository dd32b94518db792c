"""Samples are made on the fly, and one in a while has no contrast."""

import keras
import numpy as np

keras.utils.set_random_seed(0)
np.seterr(all="ignore")


class Patches(keras.utils.PyDataset):
    def __len__(self):
        return 30

    def __getitem__(self, index):
        patch = np.random.default_rng(index).uniform(size=(8, 10)).astype("float32")
        patch[5] = 0.5 if index == 21 else patch[5]
        patch = (patch - patch.mean(1, keepdims=True)) / patch.std(1, keepdims=True)  # <- culprit
        return patch, np.ones((8, 1), "float32")


model = keras.Sequential([keras.Input((10,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
model.compile("adam", "mse")
history = model.fit(Patches(), epochs=2, shuffle=False, verbose=0)
print("RESULT", history.history["loss"])
