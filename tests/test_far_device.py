"""The test device behaves like a GPU. The tests of watching it mean little unless it does."""

import ctypes
import os
import runpy
import signal
import sys

import far
import numpy as np
import pytest
import tensorflow as tf
from commands import ROOT, run

pytestmark = pytest.mark.fresh


def test_its_addresses_fault_on_the_host():
    state = far.load()
    root = tf.sqrt(tf.constant([4.0]))
    assert root.device.endswith("FAR:0")
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        ctypes.string_at(state.last_output, 4)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSEGV


def test_a_read_out_of_order_is_wrong():
    state = far.load()

    @tf.function
    def negated_roots(x):
        roots = tf.sqrt(x)
        with tf.device("CPU:0"):
            return -roots

    assert negated_roots(tf.constant([4.0, 9.0])).numpy().tolist() == [-2, -3]
    state.ignore_dependencies = True
    assert negated_roots(tf.constant([16.0, 25.0])).numpy().tolist() != [-4, -5]


def test_memory_is_reused_before_its_kernels_have_run():
    state = far.load()
    x = tf.identity(tf.constant([4.0, 9.0]))
    with far.counted() as counts:
        roots = tf.sqrt(x)
        address = state.last_output
        negated = -roots
        del roots
        squares = tf.square(x)
    assert (state.last_output, counts.kernels, counts.waits) == (address, 3, 0)
    with far.counted() as counts:
        assert (negated.numpy().tolist(), squares.numpy().tolist()) == ([-2, -3], [16, 81])
    assert (counts.waits, counts.copies_to_host, counts.bytes_to_host) == (1, 2, 16)


def test_kernels_agree_with_the_cpu():
    far.load()

    def compute(a, b):
        product = tf.matmul(a, b, transpose_b=True) + tf.matmul(a, b, transpose_a=True)
        scaled = tf.math.log1p(tf.exp(product)) / tf.reduce_max(b, axis=-1, keepdims=True)
        return tf.reduce_sum(scaled, axis=0), tf.reduce_all(tf.math.is_finite(tf.math.log(a - 0.5)))

    given = np.random.default_rng(0).random((2, 3, 3), "float32")
    with tf.device("CPU:0"):
        expected = compute(*given)
    for function in (compute, tf.function(compute)):
        with tf.device("FAR:1"):
            sums, finite = function(*given)
        assert sums.device.endswith("FAR:1") and finite.device.endswith("FAR:1")
        np.testing.assert_allclose(sums, expected[0], rtol=1e-5)
        assert bool(finite) == bool(expected[1])


def test_is_finite_can_be_left_out():
    os.environ["FAR_NO_IS_FINITE"] = "1"
    far.load()
    assert tf.math.is_finite(tf.ones([2])).device.endswith("CPU:0")


def test_the_classifier_trains_on_it():
    far.load()
    with far.counted() as counts:
        weights = runpy.run_path(ROOT / "examples/digits.py")["weights"]
    assert all(weight.device.endswith("FAR:0") for weight in weights)
    assert counts.kernels > 60 * 20
    assert np.isnan(weights[1]).any()


def test_two_replicas_train_on_it():
    far.load()
    strategy = tf.distribute.MirroredStrategy(["FAR:0", "FAR:1"])
    x = np.random.default_rng(0).random((32, 3), "float32")
    with strategy.scope():
        model = tf.keras.Sequential([tf.keras.Input([3]), tf.keras.layers.Dense(1)])
        model.compile(tf.keras.optimizers.SGD(0.2), "mse", jit_compile=False)
    losses = model.fit(x, x.sum(axis=1), batch_size=8, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    assert [copy.device[-5:] for copy in model.weights[0].value.values] == ["FAR:0", "FAR:1"]


def test_a_new_process_can_have_it():
    code = "import tensorflow as tf; print(tf.sqrt(4.0).device)"
    assert run(sys.executable, "-c", code, **far.environment()).stdout.endswith("FAR:0\n")
