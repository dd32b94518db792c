"""Random programs with one planted birth, or none, must give exactly that answer."""

import functools
import os
import random

import numpy as np
import pytest
import tensorflow as tf
from commands import errors

import tfnative_dbg as dbg
from tfnative_dbg.watch import recorder

SEEDS = range(int(os.environ.get("TFNDBG_TEST_PROGRAMS", 40)))


def zeros(x):
    """Out of Grappler's sight."""
    return tf.nn.relu(-1.0 - x * x)


def root(x):
    return x + tf.sqrt(-1.0 - x * x)  # Sqrt


def logarithm(x):
    return x + tf.math.log(zeros(x))  # Log


def overflow(x):
    return x + tf.exp(x * x + 100.0)  # Exp


def division(x):
    return x + zeros(x) / zeros(x + 1.0)  # RealDiv


def gradient_at_zero(x):
    zero = tf.stop_gradient(zeros(x))
    with tf.GradientTape() as tape:
        tape.watch(zero)
        y = tf.sqrt(zero)  # SqrtGrad
    return x + tf.stop_gradient(tape.gradient(y, zero))


def masked_birth(x):
    zero = zeros(tf.stop_gradient(x))
    return x + tf.where(zero > 0, tf.math.log(zero), 0.0)


def supplied_mask(x):
    scores = tf.stop_gradient(x) + tf.constant([[0.0], [-np.inf], [0.0], [-np.inf]])
    return x + tf.nn.softmax(scores, axis=0)


PLANTS = {
    "Sqrt": root,
    "Log": logarithm,
    "Exp": overflow,
    "RealDiv": division,
    "SqrtGrad": gradient_at_zero,
}
# None of them hides a bad value that it is given.
HEALTHY = (
    lambda x: x * 0.5 + 0.1,
    lambda x: tf.reverse(x, [0]) * 0.9,
    lambda x: tf.concat([x[2:], x[:2]], 0),
    lambda x: tf.reshape(tf.transpose(tf.reshape(x, [2, 2, -1]), [1, 0, 2]), x.shape),
    lambda x: tf.cumsum(x) * 0.25,
    masked_birth,
    supplied_mask,
)


def called(body, _):
    return tf.function(body, autograph=False)


def not_inlined(body, _):
    return tf.function(body, autograph=False, experimental_attributes={"_noinline": True})


def branch(body, choose):
    """The branch that is not taken has a birth of its own."""
    other, taken = choose(list(PLANTS.values())), choose([True, False])

    def run(x):
        always = tf.size(tf.where(tf.math.is_nan(x))) >= 0
        branches = (lambda: body(x), lambda: other(x))
        return tf.cond(always, *branches) if taken else tf.cond(~always, *branches[::-1])

    return run


def loop(body, _):
    def step(i, x):
        return i + 1, tf.ensure_shape(body(x), x.shape)

    return lambda x: tf.while_loop(lambda i, _: i < 2, step, (tf.constant(0), x))[1]


def mapped(body, _):
    return lambda x: tf.reduce_mean(tf.map_fn(body, tf.stack([x, x * 0.5])), 0)


def pipeline(body, choose):
    parallel = choose([None, 2])

    def run(x):
        data = tf.data.Dataset.from_tensors(x).repeat(2).map(body, parallel).batch(2)
        return tf.reduce_mean(next(iter(data.prefetch(1))), 0)

    return run


def differentiated(body, _):
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = body(x)
        return y + 0.1 * tape.gradient(y, x)

    return run


def program(rng, plant, depth, wrappers):
    """A function of four rows of floats, and a description of it."""
    if depth == 0:
        chosen = plant or rng.choice(HEALTHY)
        return chosen, chosen.__name__
    wrapper = rng.choice(wrappers)
    if wrapper in (differentiated, pipeline):
        # TensorFlow takes no gradient through a pipeline.
        wrappers = [each for each in wrappers if each not in (differentiated, pipeline)]
    plants = rng.sample([plant, None], 2)
    (first, a), (second, b) = (program(rng, p, rng.randrange(depth), wrappers) for p in plants)
    return wrapper(lambda x: second(first(x)), rng.choice), f"{wrapper.__name__}({a}, {b})"


def random_program(seed):
    rng = random.Random(seed)
    op = rng.choice([*PLANTS, None, None])
    wrappers = [called, not_inlined, branch, loop, mapped, pipeline, differentiated]
    return op, *program(rng, PLANTS.get(op), 3, wrappers)


@pytest.mark.parametrize("graph", [False, True], ids=["eager", "graph"])
def test_random_programs(graph):
    wrong = []
    for seed in SEEDS:
        op, function, described = random_program(seed)
        with dbg.watch() as watch:
            run = tf.function(function, autograph=False) if graph else function
            result = run(tf.constant([[0.5], [1.0], [1.5], [2.0]])).numpy()
        assert np.isfinite(result).all() == (op is None), described
        found = errors(watch)
        # The gradient of the planted op may go bad too, and is then blamed on the same line.
        lines = {each.python and each.python.text.rpartition("# ")[2] for each in found}
        answer = [(each.op, each.cause) for each in found[:1]], lines
        if answer != (([(op, "computed")], {op}) if op else ([], set())):
            wrong.append(f"seed {seed}, {described}:\n{watch.findings()}")
    assert not wrong, "\n\n".join(wrong)


@pytest.mark.fresh
def test_shortcuts_change_no_finding():
    """The tensors are large enough to be sharded. A node's first call takes no shortcut."""
    tf.config.threading.set_intra_op_parallelism_threads(4)
    tf.config.threading.set_inter_op_parallelism_threads(3)
    values = tf.constant(np.linspace(0.5, 2, 4 * 20_000, dtype=np.float32).reshape(4, -1))
    options = recorder.HookOptions
    for seed in SEEDS[: len(SEEDS) // 2]:
        op, function, described = random_program(seed)
        run, answers = tf.function(function, autograph=False), []
        for shortcuts in (True, False):
            recorder.HookOptions = functools.partial(options, shortcuts=shortcuts)
            with dbg.watch() as watch:
                for _ in range(3):
                    run(values).numpy()
            found = [(e.op, e.node, e.cause, e.count, e.severity) for e in watch.findings()]
            answers.append(sorted(found))
            assert [each.op for each in errors(watch)[:1]] == [op] * bool(op), described
        assert answers[0] == answers[1], (described, *answers)
