"""The scans that a watch leaves out must lose nothing."""

import ctypes
import functools

import numpy as np
import pytest
import tensorflow as tf
from commands import errors

import tfnative_dbg as dbg
from tfnative_dbg.watch import flag_raisers, flag_trials, recorder

pytestmark = pytest.mark.fresh
SIZE = 200_003
LARGEST = float(np.finfo(np.float32).max)


def ones_but(value, at=SIZE - 1):
    values = np.ones(SIZE, np.float32)
    values[at] = value
    return values


def use_threads():
    tf.config.threading.set_intra_op_parallelism_threads(4)


def births(watch):
    return [(each.op, each.cause, each.count) for each in errors(watch)]


def test_the_trials_tell_who_raises_flags_and_only_they_are_trusted():
    """Eigen's Log puts in its -inf by hand. Trusting it shows that the scan is really left out."""
    logarithm = tf.function(lambda x: tf.math.log(x)[:4])
    bad = tf.constant(ones_but(0, at=9)[:2048])

    def bad_calls():
        with dbg.watch() as watch:
            for _ in range(3):
                logarithm(bad)
        return [row.op for row in watch.health()].count("Log")

    assert bad_calls() == 3
    raisers = {key.split()[0] for key in flag_raisers.known()}
    assert raisers >= {"AddV2", "Mul", "RealDiv", "AssignSubVariableOp"}

    tried = flag_trials.try_flags(lambda: [tf.math.log(bad) for _ in range(3)])
    assert list(tried.values()) == [False]
    flag_raisers.known = lambda: frozenset(tried)
    assert bad_calls() == 1


def test_one_bad_value_in_any_shard_is_found():
    use_threads()
    square = tf.function(lambda x: x * x)
    places = np.random.default_rng(0).integers(SIZE, size=200)
    with dbg.watch() as watch:
        for at in places:
            square(ones_but(1)), square(ones_but(LARGEST, at))
    assert [(cause, count) for _, cause, count in births(watch)] == [("computed", 200)]


def test_the_programs_flags_are_kept():
    libm, divided_by_zero, overflowed = ctypes.CDLL("libm.so.6"), 4, 8
    x, seen = tf.ones([2048]), []
    with dbg.watch():
        for _ in range(3):
            libm.feclearexcept(divided_by_zero | overflowed)
            libm.feraiseexcept(divided_by_zero)
            x * x
            seen.append(libm.fetestexcept(divided_by_zero | overflowed))
    assert seen[1:] == [divided_by_zero] * 2


def _update():
    total = tf.Variable(tf.zeros([SIZE]))

    @tf.function
    def step(weights):
        total.assign_add(weights * 0.5)

    return step


def test_a_bad_constant_is_not_taken_for_finite():
    mask = ones_but(-np.inf)
    step = tf.function(lambda x: tf.exp((x + mask) * x))
    with dbg.watch() as watch:
        for _ in range(3):
            step(ones_but(1))
    assert [row.op for row in watch.health()].count("Mul") == 3


def test_a_function_that_is_given_another_variable():
    step, good, bad = _update(), tf.Variable(ones_but(1)), tf.Variable(ones_but(np.nan))
    concrete = step.get_concrete_function(good)
    with dbg.watch() as watch:
        for variable in (good, good, bad):
            concrete(variable)
    assert [(each.cause, each.step) for each in errors(watch)] == [("variable", 3)]


def test_a_variable_that_a_failed_kernel_has_written():
    weights = tf.Variable(ones_but(LARGEST / 1e3, at=5))
    step = _update().get_concrete_function(weights)
    with dbg.watch() as watch:
        step(weights), step(weights)
        with pytest.raises(tf.errors.InvalidArgumentError):
            weights.scatter_nd_add([[5], [SIZE]], [LARGEST, 1.0])
        step(weights)
    assert weights[5] == np.inf
    assert [row.step for row in watch.health() if row.op == "Mul"] == [3]


def test_a_variable_that_is_written_outside_any_kernel():
    weights = tf.Variable(ones_but(1))
    step = _update().get_concrete_function(weights)
    with dbg.watch() as watch:
        step(weights), step(weights)
        memory = weights.value()._numpy()
        ctypes.memset(memory.ctypes.data, 0xFF, 4)
        for _ in range(256):
            step(weights)
    assert {each.cause for each in errors(watch)} == {"variable"}


def test_steps_that_a_filter_skips_may_spoil_a_variable():
    weights, total = tf.Variable(ones_but(1)), tf.Variable(tf.zeros([SIZE]))

    @tf.function
    def step(factor):
        total.assign(weights * 0.5)
        weights.assign(weights * factor)

    with dbg.watch(every=2) as watch:
        for factor in (1, 1, 1, 1, np.nan, 1):
            step(tf.constant(factor, tf.float32))
    assert [each.step for each in errors(watch)][:1] == [6]


def test_a_tensor_that_is_passed_on_has_the_health_of_its_values():
    use_threads()
    constant = np.arange(600, dtype=np.float32)

    @tf.function
    def step(x):
        for i in tf.range(6):
            picked = tf.cond(i % 2 == 0, lambda: tf.constant(constant), lambda x=x: x * 2)
            x = tf.reshape(tf.reshape(picked + tf.cast(i, tf.float32), [20, 30]) - 7, [600])
        return tf.identity_n([x, x + 1])

    options, tables = recorder.HookOptions, []
    for shortcuts in (True, False):
        recorder.HookOptions = functools.partial(options, shortcuts=shortcuts)
        with dbg.watch("full") as watch:
            for start in range(3):
                step(tf.fill([600], float(start)))
        rows = (row for row in watch.health() if row.count == 600)
        tables.append(sorted((r.step, r.node, r.slot, r.mean, r.min, r.zero) for r in rows))
    assert len(tables[0]) > 100
    assert tables[0] == tables[1]
