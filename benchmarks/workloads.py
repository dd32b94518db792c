"""The steps that are timed. Each function returns a step of a model of its own."""

import functools
from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers

Step = Callable[[], object]


def eager() -> Step:
    x = tf.ones([4, 4])
    return lambda: [tf.raw_ops.Mul(x=x, y=x) for _ in range(200)]


def _training(model: keras.Model, batch_size: int, compiled: bool) -> Step:
    optimizer, batch = (
        keras.optimizers.Adam(),
        tf.random.normal([batch_size, *model.input_shape[1:]]),
    )
    targets = tf.random.normal(model(batch).shape)

    @tf.function(jit_compile=compiled)
    def step() -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(batch, training=True) - targets))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    return step


def mlp(compiled: bool = False) -> Step:
    stack = [layers.Dense(256, "relu"), layers.Dense(256, "relu"), layers.Dense(10)]
    return _training(keras.Sequential([keras.Input((784,)), *stack]), 128, compiled)


def cnn(compiled: bool = False) -> Step:
    stack = [layers.Conv2D(32, 3, activation="relu"), layers.MaxPool2D()]
    stack += [layers.Conv2D(64, 3, activation="relu"), layers.Flatten(), layers.Dense(10)]
    return _training(keras.Sequential([keras.Input((28, 28, 1)), *stack]), 32, compiled)


def transformer(compiled: bool = False) -> Step:
    tokens = keras.Input((64, 128))
    x = layers.LayerNormalization()(tokens + layers.MultiHeadAttention(4, 32)(tokens, tokens))
    x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, "relu")(x)))
    return _training(keras.Model(tokens, x), 8, compiled)


def recurrent(compiled: bool = False) -> Step:
    """Thousands of small kernels in a step."""
    stack = [layers.LSTM(64), layers.Dense(10)]
    return _training(keras.Sequential([keras.Input((50, 32)), *stack]), 32, compiled)


def mobilenet(compiled: bool = False) -> Step:
    model = keras.applications.MobileNetV2((96, 96, 3), weights=None, classifier_activation=None)
    return _training(model, 8, compiled)


WORKLOADS = {
    "eager: 200 ops on 4x4": eager,
    "MLP 784-256-256-10, batch 128, Adam": mlp,
    "CNN, two convolutions, 32x28x28": cnn,
    "transformer block, 8x64x128, 4 heads": transformer,
    "LSTM, 50 steps of 64 units, batch 32": recurrent,
    "MobileNetV2, 8x96x96": mobilenet,
}
COMPILED = {
    f"XLA: {title}": functools.partial(make, True)
    for title, make in WORKLOADS.items()
    if make is not eager
}
