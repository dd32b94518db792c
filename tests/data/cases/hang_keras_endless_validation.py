"""The validation set repeats, and its number of steps rounds down to zero."""

import keras
import tensorflow as tf

rows = tf.random.stateless_normal((100, 4), (0, 0))
examples = tf.data.Dataset.from_tensor_slices((rows, rows[:, :1]))
train = examples.skip(10).repeat().batch(16)
held_out = examples.take(10).repeat().batch(16)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
steps = {"steps_per_epoch": 90 // 16, "validation_steps": 10 // 16}
history = model.fit(train, validation_data=held_out, verbose=0, **steps)  # <- culprit
print("RESULT", history.history)
