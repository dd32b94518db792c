"""What leaves a step on a device is checked with one wait, and a bad step is rerun on the CPU."""

import os

import far
import numpy as np
import pytest
import tensorflow as tf
from commands import ROOT, blamed, errors, line_of, report, tfndbg
from tensorflow.python import pywrap_tfe

import tfnative_dbg as dbg

fresh = pytest.mark.fresh
# Large enough to be checked by kernels.
ONES = np.ones(1000, "float32")


def test_the_classifier(tmp_path):
    script = ROOT / "examples/digits.py"
    tfndbg("run", "--out", tmp_path, script, **far.environment())
    first, *_ = findings = report(tmp_path)["findings"]
    assert (first["op"], first["python"]["line"]) == ("Log", line_of(script, "tf.math.log"))
    assert first["device"].endswith("FAR:0") and first["rerun"]["reproduced"]
    assert {each["cause"] for each in findings} == {"computed"}


@fresh
def test_a_healthy_step_costs_one_wait_and_is_ok():
    far.load()
    variables, x = [tf.Variable(ONES) for _ in range(10)], tf.constant(ONES)

    @tf.function
    def step(x):
        for variable in variables:
            variable.assign_sub(tf.sqrt(x) * 0.01)
        return tf.tanh(x)

    def five_steps():
        step(x).numpy()
        with far.counted() as counts:
            for _ in range(5):
                step(x)
        return counts

    plain = five_steps()
    with dbg.watch() as watch:
        watched = five_steps()
    assert (watched.waits - plain.waits, watched.bytes_to_host - plain.bytes_to_host) == (5, 55)
    found = report(watch.path)
    assert found["outcome"] == "ok" and found["kernels_inspected"] == found["kernels_seen"]
    assert found["not_inspected"] == [
        "inside the steps that ran on /FAR:0: only what left them was checked"
    ]


@fresh
@pytest.mark.parametrize("optional", [False, True])
def test_a_step_that_takes_its_batches_from_an_iterator(optional):
    far.load()
    total = tf.Variable(ONES)
    batches = iter(tf.data.Dataset.from_tensor_slices(np.outer([4, 3, 2, 1, 5, 0, 7, 8], ONES)))

    @tf.function
    def two_steps(batches):
        for _ in tf.range(2):
            x = batches.get_next_as_optional().get_value() if optional else next(batches)
            total.assign_add(tf.math.log(tf.cast(x, "float32") * total))  # log

    with dbg.watch() as watch:
        for _ in range(4):
            two_steps(batches)
    [finding] = errors(watch)
    assert (blamed(watch), finding.step, finding.iteration) == (("Log", "log"), 3, 1)


@fresh
def test_replicas():
    far.load()
    strategy = tf.distribute.MirroredStrategy(
        ["FAR:0", "FAR:1"], tf.distribute.ReductionToOneDevice()
    )
    with strategy.scope():
        weights = tf.Variable(ONES, aggregation=tf.VariableAggregation.SUM)
    rows = np.outer([1, 1, 1, 0], ONES).astype("float32")
    data = tf.data.Dataset.from_tensor_slices(rows).batch(2)
    batches = iter(strategy.experimental_distribute_dataset(data))

    def replica(x):
        weights.assign_add(tf.reduce_sum(tf.math.log(x), axis=0))  # log

    step = tf.function(lambda: strategy.run(replica, [next(batches)]))
    with dbg.watch() as watch:
        step(), step()
    [finding] = errors(watch)
    assert (blamed(watch), finding.step) == (("Log", "log"), 2)
    assert finding.device.endswith("FAR:1")


@fresh
@pytest.mark.parametrize("level", ["check", "full"])
def test_a_compiled_step_on_a_device(level):
    pywrap_tfe.TF_EnableXlaDevices()
    with tf.device("/device:XLA_CPU:0"):
        weights = tf.Variable(ONES * 2)

        @tf.function(jit_compile=True)
        def step(x):
            weights.assign_sub(x)
            return tf.reduce_sum(x / weights)  # divide

        with dbg.watch(level) as watch:
            for _ in range(2):
                (step if level == "full" else tf.function(lambda x: step(x)))(tf.constant(ONES))
    assert (blamed(watch), errors(watch)[0].step) == (("RealDiv", "divide"), 2)


@fresh
def test_a_bad_value_that_leaves_by_way_of_the_cpu_stops_the_job():
    far.load()

    @tf.function
    def step(x):
        x = tf.sqrt(-x)  # sqrt
        with tf.device("CPU:0"):
            return tf.sin(x)

    with dbg.watch(stop_on_nan=True), pytest.raises(dbg.NonFiniteError, match="born in Sqrt"):
        step(tf.constant(ONES))


@fresh
def test_a_session_is_checked_and_never_ok():
    far.load()
    with tf.Graph().as_default(), dbg.watch() as watch, tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder("float32")
        with tf.device("FAR:0"):
            variable = tf.compat.v1.Variable(ONES, use_resource=True)
            update = variable.assign_add(tf.math.log(x), read_value=False)
        session.run(variable.initializer)
        session.run(update, {x: ONES * 0})
    [finding] = errors(watch)
    assert finding.message.startswith("infinity that came from /FAR:0")
    assert finding.next == 'watch again with level="full"'


@fresh
def test_steps_that_cannot_be_rerun_say_why():
    os.environ["FAR_MEMORY_MB"] = "32"
    far.load()
    with tf.device("CPU:0"):
        embedding = tf.Variable([[1.0], [2.0]])
        embedding.scatter_add(tf.IndexedSlices([[0.0]], [0]))
    weights = tf.Variable(np.ones(3_000_000, "float32"))

    @tf.function
    def sparse(x):
        embedding.scatter_add(tf.IndexedSlices([[1.0]], [0]))
        return tf.sqrt(x)

    dense = tf.function(lambda x: (tf.sqrt(x), weights * 2.0))
    for step, reason in ((sparse, "rows of a variable in place"), (dense, "no memory to spare")):
        with dbg.watch() as watch:
            step(tf.constant(ONES))
            step(tf.constant(-ONES))
        [finding] = errors(watch)
        assert reason in finding.message
        assert finding.next == 'watch again with level="full"'
