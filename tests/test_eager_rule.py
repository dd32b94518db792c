"""In eager code, a bad value is an error unless later ops mask or discard it."""

import os
import runpy

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, blamed, errors

import tfnative_dbg as dbg


def born():
    return tf.math.log(tf.constant([0.0, 1.0] * 32))  # born


def masked(x):
    return tf.where(tf.math.is_finite(x), x, 0.0)


def _severities(action):
    with dbg.watch() as watch:
        action(born())
    assert all(finding.python.text.endswith("# born") for finding in watch.findings())
    return list(watch.findings()["severity"])


@pytest.mark.parametrize(
    "action",
    [
        lambda x: masked(x).numpy(),
        lambda x: masked(tf.reshape(x * 2.0 + 1.0, [8, 8])),
        lambda x: tf.exp(x),
        lambda x: x[1],
        lambda x: (x[:16] > 0, masked(x)),
        tf.function(masked),
    ],
    ids=["where", "later", "exp", "picked", "slice", "function"],
)
def test_what_is_masked_is_a_note(action):
    assert _severities(action) == ["note"]


@pytest.mark.parametrize(
    "action",
    [
        lambda x: None,
        lambda x: (masked(x), x * 2.0),
        lambda x: (masked(x), x.numpy()),
        lambda x: (np.asarray(x), masked(x)),
        lambda x: (masked(x), str(x)),
        lambda x: (masked(x), masked(tf.Variable(x))),
        lambda x: (tf.raw_ops.Shape(input=x), tf.raw_ops.OnesLike(x=x), tf.identity(x)),
        lambda x: tf.strings.as_string(x),
        lambda x: masked(tf.function(lambda y: y * 2.0)(x)),
    ],
    ids=["unused", "copy", "numpy", "buffer", "str", "variable", "shape", "text", "result"],
)
def test_what_is_kept_or_never_used_is_an_error(action):
    assert _severities(action) == ["error"]


def test_a_gradient_does_not_mask_its_loss():
    x = tf.Variable(100.0)
    with dbg.watch() as watch:
        with tf.GradientTape() as tape:
            loss = tf.nn.relu(tf.exp(x))  # exp
        masked(tape.gradient(loss, x))
    assert blamed(watch) == ("Exp", "exp")


def test_the_step_is_the_one_that_was_not_masked():
    with dbg.watch() as watch:
        for action in (masked, masked, id, masked):
            watch.step()
            action(born())
    [finding] = watch.findings()
    assert (finding.severity, finding.step, finding.count) == ("error", 3, 4)


@pytest.mark.fresh
def test_an_unused_value_is_an_error_however_the_process_ends(tmp_path):
    if (child := os.fork()) == 0:
        dbg.watch(out=tmp_path)
        born()
        os._exit(0)
    os.waitpid(child, 0)
    assert blamed(dbg.open(tmp_path)) == ("Log", "born")


def test_correct_programs_that_make_infinities():
    with dbg.watch() as watch:
        runpy.run_path(str(DATA / "cases/healthy_eager.py"))
    assert len(watch.findings()) > 0
    assert not errors(watch), str(watch.findings())
