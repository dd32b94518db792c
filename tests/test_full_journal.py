"""A failure keeps its op and its line after retracing has filled the journal."""

import signal

import numpy as np
import pytest
import tensorflow as tf
from commands import blamed, crashed, errors

import tfnative_dbg as dbg

pytestmark = pytest.mark.fresh


def fill_the_journal():
    """Each trace also has a mask, whose flow is recorded too."""

    @tf.function
    def layers(x):
        for _ in range(6):
            x = tf.nn.softmax(tf.cumsum(x) + np.float32([-np.inf] + [0] * (x.shape[0] - 1)))
        return x

    for size in range(2, 42):
        layers(tf.ones([size]))


def late_birth(x):
    logs = tf.math.log(x)  # late
    return logs * x


def late_crash(x):
    batch = {"batched_tensor": x, "batch_index": tf.constant([7, 0, 2], tf.int64)}
    return tf.raw_ops.Unbatch(**batch, id=7, timeout_micros=1000)  # late


@pytest.mark.parametrize("graph", [False, True])
def test_a_late_nan(graph):
    with dbg.watch(max_mb=1) as watch:
        fill_the_journal()
        (tf.function(late_birth) if graph else late_birth)(tf.zeros([2]))
    assert any("passed the size cap" in spot for spot in watch.not_inspected())
    [finding] = errors(watch)
    assert (blamed(watch), finding.path[-1]["op"]) == (("Log", "late"), "Mul")
    assert finding.inputs[0]["health"]["zero"] == 2


@pytest.mark.parametrize("graph", [False, True])
def test_a_late_crash(graph, tmp_path):
    def job():
        fill_the_journal()
        (tf.function(late_crash) if graph else late_crash)(tf.ones([4, 2]))

    ended_by, [finding] = crashed(job, tmp_path, max_mb=1)
    assert (ended_by, finding.op) == (signal.SIGABRT, "Unbatch")
    assert finding.python.text.endswith("# late")
