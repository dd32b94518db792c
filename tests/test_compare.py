"""Finding the op whose result depends on XLA, oneDNN or Grappler, with bugs that the wheel has."""

import math
import sys

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, as_printed, line_of, next_line, refusal, report, run, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.findings import compared
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.summary import summarize

STAMPS = [1_700_000_000, 1_700_000_600, 1_700_001_200, 1_700_001_800]


def _normal(*shape):
    return tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)


def _differences(watched):
    """By the comment on each one's line."""
    found = [each for each in watched.findings() if each.kind == "diff"]
    named = {each.python.text.rpartition("# ")[2]: each for each in found}
    assert len(named) == len(found)
    return named


def _summary(watched):
    return summarize(Folder(watched.path))


def _round_differently(jit_compile=None):
    """Healthy functions whose results an optimiser changes a lot, by rounding alone."""

    @tf.function(jit_compile=jit_compile)
    def steps(multiples, x, w):
        scores = (tf.matmul(x, w) + 1.0) / 3.0
        return tf.floor(multiples / 41.0), tf.argmax(scores, 1), tf.math.top_k(scores, 3).indices

    @tf.function(jit_compile=jit_compile)
    def sums(x, tenths, half):
        variance = tf.reduce_mean(x * x, 0) - tf.reduce_mean(x, 0) ** 2
        return variance, tf.reduce_sum(tenths), tf.reduce_sum(half * half), tf.nn.dropout(x, 0.5)

    multiples = tf.range(3000.0) * 41
    floors = steps(multiples, _normal(50, 300), _normal(300, 40) * 1e-7)[0]
    sums(_normal(100, 8) + 1000, tf.fill([500_000], 0.1), tf.cast(_normal(3000), tf.bfloat16))
    return floors, tf.floor(multiples / 41.0)


def test_one_command_names_the_op_and_its_next_line_shows_both_results(tmp_path):
    case, out = DATA / "cases/wrong_xla_int_mean.py", tmp_path / "a recording"
    done = tfndbg("run", "--compare=xla", "--error-exitcode=7", "--out", out, case, status=7)
    assert "Mean gives another result with XLA (call 1 of hours_from_middle)" in done.stderr
    assert "-447482748 against 1700000900, off by 2.15e+09" in done.stderr
    summary = report(out)
    [found] = summary["findings"]
    assert (summary["outcome"], found["op"], found["cause"]) == ("diff", "Mean", "xla")
    assert found["python"]["line"] == line_of(case, "<- culprit")
    assert [each["name"] for each in found["outputs"]] == ["with XLA", "without"]
    assert summary["compared"]["calls"] == summary["compared"]["functions"] == 1
    assert not [*out.glob("process-*/compare-*/*.pb")]

    # The stored script is for a bug report. A replay writes its own.
    stored = (out / found["script"]).read_text()
    assert "tf.raw_ops.Mean(" in stored and "tfnative_dbg" not in stored
    (out / found["script"]).write_text("raise SystemExit(9)")
    shown = as_printed(next_line(done.stderr), tmp_path)
    assert "with XLA: -447482748" in shown and "without XLA: 1700000900" in shown
    assert (out / "replay/replay.py").read_text() == stored
    assert "no one kernel to stop in" in refusal("gdb", "--replay", out)


@pytest.mark.fresh
def test_xla():
    total = tf.Variable(0)

    @tf.function
    def inner(stamps):
        return tf.reduce_mean(stamps)  # in a loop

    @tf.function(jit_compile=True)
    def looped(stamps, count):
        mean = 0
        for i in tf.range(count):
            mean = inner(stamps * (i // 4 * 7 + 1))
        return mean

    @tf.function
    def uncompiled(stamps):
        total.assign(tf.reduce_mean(stamps))  # into a variable
        return tf.strings.as_string(stamps)

    @tf.function(jit_compile=True)
    def pick(x, index):
        return tf.gather(x, index)  # out of range

    with dbg.watch(compare="xla") as watched:
        looped(tf.constant(STAMPS) // 8, tf.constant(5))
        uncompiled(tf.constant(STAMPS))
        for index in (0, 1, 5):
            pick(_normal(3), tf.constant([index]))
        _round_differently(jit_compile=True)
    found = _differences(watched)
    assert found.keys() == {"in a loop", "into a variable", "out of range"}
    assert (found["in a loop"].op, found["in a loop"].iteration) == ("Mean", 4)
    assert found["into a variable"].message == (
        "Mean would give another result with XLA; the job ran it without XLA"
    )
    assert int(total) == 1_700_000_900
    assert found["out of range"].step == 3
    assert "indices[0] = 5 is not in [0, 3)" in found["out of range"].error


@pytest.mark.fresh
def test_grappler():
    @tf.function
    def lowest(x):
        return tf.argmin(tf.nn.relu(x * 2), -1) + 1  # ties

    @tf.function
    def log_survival(probability):
        return tf.math.log((1.0 - probability**2) + 1e-8)  # epsilon

    @tf.function
    def in_python(x):
        return tf.py_function(lambda x: x, [x], tf.float32)

    with dbg.watch(compare="grappler") as watched:
        lowest(tf.constant([[1.0, -1.0, -5.0, 2.0]]))
        log_survival(tf.constant([0.25, 1.0]))
        in_python(tf.constant(1.0))
        rewritten, eager = _round_differently()
    assert np.any(rewritten != eager)
    found = _differences(watched)
    assert found.keys() == {"ties", "epsilon"}
    assert (
        found["ties"].message == "ArgMin gives another result with Grappler; Grappler dropped Relu"
    )
    assert found["ties"].difference["values"] == [2, 1]
    assert (found["epsilon"].op, found["epsilon"].difference["values"][0]) == ("Log", "-inf")
    assert any("in_python, since" in each for each in _summary(watched)["not_inspected"])


@pytest.mark.fresh
def test_onednn_in_keras_and_in_eager_ops():
    import keras

    class Steep(keras.layers.Layer):
        def call(self, x):
            return tf.maximum(x, x * 2.0)  # no leaky ReLU

    def trained(*middle):
        keras.utils.set_random_seed(0)
        dense = keras.layers.Dense
        model = keras.Sequential([dense(8, "relu"), keras.layers.Dropout(0.5), *middle, dense(1)])
        model.compile("sgd", "mse", jit_compile=False)
        model.fit(_normal(8, 4), _normal(8, 1), batch_size=4, verbose=0)
        return model

    unwatched = trained().get_weights()
    with dbg.watch(compare="onednn") as watched:
        weights = trained().get_weights()
        assert not watched.findings()
        assert not compared.doubt(Folder(watched.path))
        keras.Sequential([keras.Input([4]), keras.layers.Dense(8), Steep(name="steep")]).predict(
            _normal(4, 4), verbose=0
        )
        tf.nn.softmax(tf.constant([[1.0, math.inf]]))  # eager
        tf.nn.softmax(_normal(4, 4))
    assert [each.tobytes() for each in weights] == [each.tobytes() for each in unwatched]
    found = _differences(watched)
    assert found.keys() == {"no leaky ReLU", "eager"}
    fused = found["no leaky ReLU"]
    assert "oneDNN fused Mul and Maximum into" in fused.message
    assert (fused.layer["name"], fused.fit["phase"]) == ("steep", "predict")
    assert (found["eager"].op, found["eager"].ran_as) == ("Softmax", "_MklSoftmax")
    assert _summary(watched)["compared"]["functions"] == 2


@pytest.mark.fresh
def test_nothing_compared_is_not_ok():
    with dbg.watch(compare="xla") as eager:
        tf.reduce_mean(tf.constant(STAMPS))
    assert _summary(eager)["outcome"] == "unknown"

    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
    with dbg.watch(compare="grappler", max_mb=1) as refused:
        assert tf.function(table.lookup)(tf.constant("a")) == 1
        tf.function(tf.reduce_sum)(tf.zeros(3_000_000))
    summary = _summary(refused)
    assert (summary["outcome"], summary["compared"]["calls_seen"]) == ("unknown", 2)
    said = "\n".join(summary["not_inspected"])
    assert "such as a table" in said and "no room for its 12 MB" in said

    with dbg.watch(compare="grappler") as partly:
        tf.function(table.lookup)(tf.constant("a"))
        tf.function(tf.reduce_sum)(tf.zeros(3))
    assert _summary(partly)["outcome"] == "unknown" and _summary(partly)["compared"]["ops"]

    with pytest.raises(dbg.Error, match="use xla, onednn, grappler"):
        dbg.watch(compare="tensorrt")


def test_a_report_starts_no_comparison(tmp_path):
    code = f"""if True:
        import os, tensorflow as tf, tfnative_dbg as dbg
        dbg.watch(out={str(tmp_path)!r}, compare="xla")
        tf.function(tf.reduce_mean)(tf.constant({STAMPS}))
        os._exit(0)
    """
    run(sys.executable, "-c", code)
    summary = report(tmp_path)
    assert (summary["outcome"], summary["compared"]["ops"]) == ("unknown", 0)
    assert any("the comparison has not been run" in each for each in summary["not_inspected"])
