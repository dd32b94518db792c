"""Ten small models. Each trains for two steps, and returns its weights and predictions."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def _fit(stack, x, optimizer="adam", **options):
    model = keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype), *stack, layers.Dense(3)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"], **options)
    data = tf.data.Dataset.from_tensor_slices((x, np.arange(len(x)) % 3)).shuffle(6, 0).batch(3)
    model.fit(data, shuffle=False, verbose=0)
    return [*model.get_weights(), model(x).numpy().astype("float32")]


def _floats(*shape):
    return np.random.default_rng(0).normal(size=(6, *shape)).astype("float32")


def _tokens():
    return np.random.default_rng(0).integers(0, 20, (6, 7), "int32")


def _convolutions():
    stack = [layers.Conv2D(5, 3, activation="relu"), layers.BatchNormalization()]
    return [*stack, layers.MaxPool2D(), layers.Flatten()]


def mlp():
    return _fit([layers.Dense(17, "relu"), layers.Dropout(0.2)], _floats(11))


def cnn():
    return _fit(_convolutions(), _floats(9, 9, 3))


def compiled_cnn():
    return _fit(_convolutions(), _floats(9, 9, 3), jit_compile=True)


def separable_in_eager_mode():
    stack = [layers.SeparableConv2D(5, 3), layers.Conv2DTranspose(2, 3, 2), layers.UpSampling2D()]
    stack += [layers.AveragePooling2D(3), layers.GlobalMaxPool2D()]
    return _fit(stack, _floats(7, 7, 3), "sgd", run_eagerly=True)


def video():
    return _fit(
        [layers.Conv3D(3, 2), layers.MaxPool3D(), layers.Flatten()], _floats(5, 5, 5, 1), "sgd"
    )


def lstm():
    return _fit([layers.Embedding(20, 5), layers.LSTM(7)], _tokens(), "rmsprop")


def mixed_precision():
    stack = [layers.Conv1D(5, 3, dtype="mixed_bfloat16"), layers.Dense(7, dtype="mixed_float16")]
    return _fit([*stack, layers.Flatten()], _floats(9, 3), "sgd")


def attention():
    x = keras.Input((5, 6))
    y = layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
    block = keras.Model(x, layers.LayerNormalization()(x + y))
    return _fit([block, layers.Flatten()], _floats(5, 6), "sgd")


def fused_batch_norm_in_a_loop():
    """Its reserve spaces, which it leaves unwritten, are stacked for the gradient."""
    scale, x = tf.Variable(tf.ones(3)), _floats(5, 5, 3)

    @tf.function
    def gradient(training):
        with tf.GradientTape() as tape:
            y = x
            for _ in tf.range(2):
                moments = () if training else (tf.zeros(3), tf.ones(3))
                y, _, _ = tf.compat.v1.nn.fused_batch_norm(
                    y, scale, scale, *moments, is_training=training
                )
                y = tf.nn.max_pool2d(tf.sin(y), 2, 1, "SAME")
        return tape.gradient(y, scale), tf.raw_ops.ParallelConcat(
            values=[y[:1]], shape=[1, 5, 5, 3]
        )

    return [each.numpy() for training in (True, False) for each in gradient(training)]


def text_and_audio():
    words = tf.strings.split(["a b c", "b c", "", "c a a a"])
    table = tf.Variable(_floats(4))
    ids = tf.strings.to_hash_bucket_fast(words, 6)
    with tf.GradientTape() as tape:
        bags = tf.nn.safe_embedding_lookup_sparse(table, ids.to_sparse())
        spectrum = tf.abs(tf.signal.stft(tf.tile(bags + 1, [1, 8]), 16, 4))
        loss = tf.nn.top_k(spectrum, 3).values + tf.linalg.det(bags + tf.eye(4))
    keras.optimizers.Adagrad().apply([tape.gradient(loss, table)], [table])
    return [table.numpy(), loss.numpy()]


MODELS = (
    *(mlp, cnn, compiled_cnn, separable_in_eager_mode, video, lstm, mixed_precision),
    *(attention, fused_batch_norm_in_a_loop, text_and_audio),
)
