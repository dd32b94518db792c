"""Healthy programs, many of which hold infinities or NaNs on purpose."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from commands import blamed, errors
from keras import layers

import tfnative_dbg as dbg

RANDOM = np.random.default_rng(0)


def _fit(model, x, y=None, loss="mse", optimizer="adam", **options):
    y = RANDOM.random([len(x), 1]) if y is None else y
    model.compile(optimizer, loss, jit_compile=False, **options)
    return model.fit(x, y, batch_size=4, epochs=2, verbose=0).history["loss"]


def classifier():
    model = keras.Sequential(
        [layers.Dense(8, "relu"), layers.Dropout(0.5), layers.Dense(3, "softmax")]
    )
    x, y = RANDOM.normal(size=[8, 4]) * 50, RANDOM.integers(3, size=8)
    return _fit(model, x, y, "sparse_categorical_crossentropy", metrics=["accuracy"])


def convolutions():
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D()]
    model = keras.Sequential([*stack, layers.Flatten(), layers.Dense(1)])
    return _fit(model, RANDOM.normal(size=[8, 8, 8, 1]), optimizer="rmsprop")


def padded_lstm():
    model = keras.Sequential(
        [layers.Embedding(9, 4, mask_zero=True), layers.LSTM(4), layers.Dense(1)]
    )
    return _fit(model, np.tril(RANDOM.integers(1, 9, [8, 5])))


def transformer():
    x = keras.Input([5, 8])
    attended = layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True)
    pooled = layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x + attended))
    return _fit(keras.Model(x, layers.Dense(1, "gelu")(pooled)), RANDOM.normal(size=[8, 5, 8]))


def eager_binary_classifier():
    model = keras.Sequential([layers.Dense(4, "tanh"), layers.Dense(1, "sigmoid")])
    x, y = RANDOM.normal(size=[8, 4]), RANDOM.integers(2, size=8)
    return _fit(model, x, y, "binary_crossentropy", metrics=["AUC"], run_eagerly=True)


def _descend(loss_of, weight, wrap=tf.function):
    @wrap
    def step():
        with tf.GradientTape() as tape:
            loss = loss_of()
        weight.assign_sub(0.01 * tape.gradient(loss, weight))
        return loss

    return [step() for _ in range(3)]


def masked_attention(wrap=tf.function):
    weight, x = tf.Variable(tf.eye(4)), tf.constant(RANDOM.normal(size=[6, 4]), tf.float32)
    added = tf.constant(np.triu(np.full([6, 6], -np.inf, "float32"), 1))

    def loss():
        scores = x @ weight @ tf.transpose(x)
        picked = tf.where(added < 0, tf.fill([6, 6], -np.inf), scores) / 2.0
        return tf.reduce_sum((tf.nn.softmax(picked) + tf.nn.softmax(scores + added)) @ x)

    return _descend(loss, weight, wrap)


def eager_masked_attention():
    return masked_attention(lambda step: step)


def variational_autoencoder():
    weight, x = tf.Variable(tf.ones([4, 4]) / 4), tf.constant(RANDOM.random([8, 4]), tf.float32)

    def loss():
        mean, log_variance = tf.split(x @ weight, 2, axis=1)
        z = mean + tf.exp(log_variance / 2) * tf.random.normal([8, 2])
        fit = tf.nn.sigmoid_cross_entropy_with_logits(x, tf.tile(z, [1, 2]))
        return tf.reduce_sum(fit) + tf.reduce_sum(mean**2 + tf.exp(log_variance) - log_variance)

    return _descend(loss, weight)


def graph_network_with_empty_segments():
    weight, best = tf.Variable(tf.ones([3, 2])), tf.Variable(np.inf)
    ragged = tf.function(lambda rows: tf.maximum(tf.reduce_max(rows, axis=0), 0.0))

    def loss():
        pooled = tf.nn.relu(tf.math.unsorted_segment_max(weight, [0, 0, 2], 4))
        total = tf.reduce_sum(pooled) + tf.reduce_sum(ragged(weight[:0]))
        best.assign(tf.minimum(best, total))
        return total

    return [tf.reduce_max(tf.zeros([0])) < 0, *_descend(loss, weight)]


def pipeline_with_missing_values():
    rows = np.array([[1, np.nan], [2, 3], [np.nan, 5], [6, 7]], "float32")
    data = tf.data.Dataset.from_tensor_slices(rows).shuffle(4).batch(2)
    data = data.map(lambda x: (tf.where(tf.math.is_nan(x), 0.0, x), tf.ones([2, 1])))
    model = keras.Sequential([layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=False)
    return model.fit(data, verbose=0, shuffle=False).history["loss"]


def uninitialised_memory():
    @tf.function
    def fill(x):
        rows = tf.raw_ops.Empty(shape=[2, 5000], dtype=tf.float32)
        for row in range(2):
            rows = tf.raw_ops.InplaceUpdate(x=rows, i=[row], v=x)
        return tf.reduce_sum(rows)

    def once():
        # What is freed is likely to be handed out again, with its NaNs.
        np.full([2, 5000], np.nan, "float32")
        return fill(tf.ones([1, 5000]))

    return [once() for _ in range(5)]


@pytest.mark.parametrize(
    "model",
    [
        classifier,
        convolutions,
        padded_lstm,
        transformer,
        eager_binary_classifier,
        masked_attention,
        eager_masked_attention,
        variational_autoencoder,
        graph_network_with_empty_segments,
        pipeline_with_missing_values,
        uninitialised_memory,
    ],
)
def test_a_healthy_model(model):
    with dbg.watch(stop_on_nan=True) as watch:
        assert np.isfinite(np.array(model(), float)).all()
    # A gradient that nothing needs may be worth a note, and so may values that are missing.
    notes = {finding.cause for finding in watch.findings() if not finding.gradient_of}
    assert notes == ({"fed"} if model is pipeline_with_missing_values else set())
    assert not any("fault of tfndbg" in spot for spot in watch.not_inspected())


def test_loss_scaling_overflows_and_is_only_a_note():
    model = keras.Sequential([layers.Dense(n, dtype="mixed_float16") for n in (8, 1)])
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=2.0**20)
    with dbg.watch(stop_on_nan=True) as watch:
        losses = _fit(model, RANDOM.normal(size=[32, 4]), optimizer=optimizer)
    assert np.isfinite(losses).all()
    assert set(watch.findings()["severity"]) == {"note"}
    assert watch.findings()[0].message.endswith("no bad value left the call")


def _guarded(x, guard):
    logs = tf.math.log(x, name="guarded")  # guarded
    return tf.where(guard & (x <= 0), 0.0, logs)


def test_a_note_becomes_an_error_in_the_call_that_the_value_leaves():
    function = tf.function(_guarded)
    with dbg.watch() as watch:
        for _ in range(4):
            function(tf.zeros([2]), tf.constant(True))
        assert [(f.severity, f.count) for f in watch.findings()] == [("note", 4)]
        function(tf.zeros([2]), tf.constant(False))
    [finding] = watch.findings()
    assert (finding.severity, finding.step, finding.count) == ("error", 5, 5)


def test_what_a_function_keeps_for_its_gradient_has_not_left_it():
    x = tf.Variable([0.0, 1.0])
    with dbg.watch() as watch, tf.GradientTape():
        tf.function(lambda x: tf.exp(tf.math.log(x) * x[1]))(x)
    assert list(watch.findings()["severity"]) == ["note"]


@pytest.mark.parametrize("allow", ["Log", "guard*", "tests/test_no_false_alarms.py:*"])
def test_the_allow_list(allow):
    with dbg.watch(allow=allow, stop_on_nan=True) as watch:
        tf.function(_guarded)(tf.zeros([2]), tf.constant(False))
    assert len(watch.findings()) == 0
    assert "which the allow-list let pass" in watch.not_inspected()[0]


def test_an_allowed_infinity_may_not_become_a_nan():
    with dbg.watch(allow="Log") as watch:
        mask = tf.math.log([0.0, 1.0])
        assert not errors(watch)
        mask * 0.0  # product
    assert blamed(watch) == ("Mul", "product")


@pytest.mark.parametrize("level", ["record", "check", "full"])
def test_results_are_equal_bit_for_bit(level):
    def results():
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [layers.Dense(16, "gelu"), layers.LayerNormalization(), layers.Dense(1)]
        )
        x = np.random.default_rng(0).normal(size=[16, 4])
        _fit(model, x, x[:, 0])
        logs = tf.function(lambda x: tf.math.log(tf.nn.softmax(x)))(tf.constant([0.0, 200.0]))
        assert logs.numpy().tolist() == [-200, 0]
        return [weight.tobytes() for weight in model.get_weights()]

    unwatched = results()
    with dbg.watch(level):
        assert results() == unwatched
