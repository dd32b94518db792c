"""A bad step that was compiled by XLA is saved, and run again op by op."""

import os
import runpy
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, ROOT, as_printed, blamed, errors, line_of, refusal, report, run, tfndbg
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary

import tfnative_dbg as dbg

fresh = pytest.mark.fresh
compiled = tf.function(jit_compile=True)
REPRODUCED = {"reproduced": True, "only_compiled": False}


def logs(x):
    return tf.math.log(x) + 1.0  # log


@pytest.fixture(scope="module")
def dropout(tmp_path_factory):
    """A recording of a NaN that depends on XLA's random numbers, moved as if to another host."""
    folder = tmp_path_factory.mktemp("dropout")
    shown = tfndbg("run", "--out", folder / "run", DATA / "cases/nan_xla_dropout.py").stderr
    assert "NaN born in RealDiv, in the layer lambda (training, epoch 1, batch 2)" in shown
    assert "row 2 of the batch: element 10 of the data" in shown
    return (folder / "run").rename(folder / "moved é")


def test_the_rerun_has_the_same_random_numbers(dropout):
    [finding] = report(dropout)["findings"]
    assert finding["python"]["line"] == line_of(DATA / "cases/nan_xla_dropout.py", "culprit")
    assert (finding["rerun"], finding["layer"]["class"]) == (REPRODUCED, "Lambda")
    assert [each["health"]["zero"] for each in finding["inputs"]] == [23, 1]


def test_a_saved_step_replays_at_full_and_stands_alone(dropout, tmp_path):
    [finding] = report(dropout)["findings"]
    as_printed(f"{finding['next']} --out replayed", tmp_path)
    replayed = dbg.open(tmp_path / "replayed")
    assert blamed(replayed) == ("RealDiv", "<- culprit")
    assert len(replayed.history("MatMul")) >= 2
    alone = shutil.copytree(dropout / "replay", tmp_path / "alone") / "replay.py"
    assert "tfnative_dbg" not in alone.read_text()
    assert "nan" in run(sys.executable, alone, "--compiled").stderr


def test_gdb_stops_at_the_node_of_a_saved_step(dropout):
    shown = tfndbg("gdb", "--batch", "--replay", dropout).stdout
    assert "sequential/lambda/truediv" in shown and "RealDiv" in shown


def test_a_step_that_acts_beyond_its_tensors_is_refused(dropout, tmp_path):
    [file] = shutil.copytree(dropout, tmp_path / "run").glob("process-*/call-*/library.pb")
    library = FunctionDefLibrary.FromString(file.read_bytes())
    library.function[0].node_def.add(name="read", op="ReadFile")
    file.write_bytes(library.SerializeToString())
    shown = tfndbg("replay", tmp_path / "run", "--out", tmp_path / "out", status=2).stderr
    assert "ReadFile acts beyond its tensors" in shown
    file.write_bytes(b"\xff" * 10)
    shown = tfndbg("replay", tmp_path / "run", "--out", tmp_path / "out2", status=2).stderr
    assert "is damaged" in shown and "Traceback" not in shown


@fresh
def test_a_rerun_that_raises_is_the_finding():
    script = DATA / "cases/nan_xla_bad_label.py"
    with dbg.watch() as watch:
        runpy.run_path(script)
    [finding] = watch.findings()
    assert finding.op == "SparseSoftmaxCrossEntropyWithLogits"
    assert "raises when it is not compiled: Received a label value of 4" in finding.message
    assert finding.layer["python"].line == line_of(script, "culprit")
    assert "# <- culprit" in str(watch.findings())


@fresh
def test_the_rerun_has_the_weights_from_before_the_step(tmp_path):
    source = (ROOT / "examples/digits.py").read_text()
    (script := tmp_path / "digits.py").write_text(
        source.replace("@tf.function", "@tf.function(jit_compile=True)")
    )
    plain = runpy.run_path(script)["steps"]
    with dbg.watch() as watch:
        watched = runpy.run_path(script)["steps"]
    assert np.array(watched).tobytes() == np.array(plain).tobytes()
    first = errors(watch)[0]
    assert (first.op, first.python.line) == ("Log", line_of(script, "tf.math.log"))
    assert first.inputs[0]["health"]["nan"] == 0 < first.inputs[0]["health"]["zero"]
    assert {each.cause for each in errors(watch)} == {"computed"}


@fresh
def test_a_gradient_in_a_loop_in_nested_clusters():
    weights = tf.Variable([0.0, 4.0])

    @compiled
    def roots(x):
        for _ in tf.range(2):
            x = tf.sqrt(x)  # sqrt
        return x

    @compiled
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(roots(weights * 1.0))
        weights.assign_sub(tape.gradient(loss, weights))

    with dbg.watch() as watch:
        tf.function(lambda: step())()
    assert blamed(watch) == ("SqrtGrad", "sqrt")
    assert errors(watch)[0].gradient_of == "Sqrt"


@fresh
def test_automatic_clustering():
    os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
    weights = tf.Variable([3.0, 5.0])

    @tf.function
    def step(x):
        weights.assign_sub(x)
        return tf.reduce_sum(tf.tanh(x) * logs(weights * x) * 2.0)

    with dbg.watch() as watch:
        for _ in range(3):
            step(tf.ones(2))
    assert any("XLA cluster" in each for each in watch.not_inspected())
    [finding] = errors(watch)
    assert (blamed(watch), finding.step, finding.rerun) == (("Log", "log"), 3, REPRODUCED)


@fresh
def test_a_saved_model_with_stop_on_nan(tmp_path):
    model = tf.Module()
    model.shift = tf.Variable(1.0)
    model.call = compiled(lambda x: logs(x - model.shift))
    model.call.get_concrete_function(tf.TensorSpec([]))
    tf.saved_model.save(model, tmp_path, options=tf.saved_model.SaveOptions(save_debug_info=True))
    with dbg.watch(stop_on_nan=True), pytest.raises(dbg.NonFiniteError) as raised:
        loaded = tf.saved_model.load(tmp_path)
        loaded.call(1.0)
    finding = raised.value.finding
    assert (finding.op, finding.python.text[-3:], finding.rerun) == ("Log", "log", REPRODUCED)


@fresh
def test_a_value_that_is_bad_only_when_compiled():
    @compiled
    def quotient(x, y):
        x = tf.abs(x)
        # XLA makes x / (y * y) of this, and the product underflows.
        return x / y / y + 1.0  # twice

    with dbg.watch() as watch:
        quotient(tf.constant([1e-30]), tf.constant([1e-30]))
    [finding] = watch.findings()
    assert finding.rerun == {"reproduced": False, "only_compiled": True}
    assert blamed(watch) == ("RealDiv", "twice")
    assert [each["health"]["pos_inf"] for each in finding.outputs] == [1, 0]


@fresh
def test_a_mask_is_a_note_and_hides_no_later_birth():
    @compiled
    def masked(x):
        return tf.where(x > 1.0, x, -np.inf), logs(x)

    with dbg.watch() as watch:
        masked(tf.constant([1.0, 2.0]))
        assert [each.severity for each in watch.findings()] == ["note"]
        masked(tf.constant([0.0, 2.0]))
    assert blamed(watch) == ("Log", "log")


@fresh
def test_random_numbers_that_cannot_be_drawn_again():
    def draw():
        return tf.random.uniform([], seed=1)

    # XLA ignores the seed, so it all but never draws this.
    winner = float(tf.function(draw)())
    lottery = compiled(lambda: tf.sqrt(1e-9 - tf.abs(draw() - winner)))
    with dbg.watch() as watch:
        lottery()
    [finding] = errors(watch)
    assert "did not come back" in finding.message and "RandomUniform" in finding.message
    assert finding.rerun == {"reproduced": False, "only_compiled": False}


@fresh
def test_the_boundary_without_a_rerun():
    variables = [tf.Variable([1.0], name=f"layer{i}/kernel") for i in range(20)]

    @compiled
    def step(x):
        for variable in variables[:-1]:
            variable.assign_add(x)
        variables[-1].assign(logs(x))

    with dbg.watch(rerun=False) as watch:
        step(tf.zeros(1))
    [finding] = watch.findings()
    assert (finding.rerun, finding.next) == (None, "watch with rerun=True")
    names = [each["name"] for each in (*finding.inputs, *finding.outputs)]
    assert names == ["argument 0", "variable layer19/kernel"]
    assert not list(watch.path.glob("*/call-*"))


@fresh
def test_steps_past_the_size_cap():
    with dbg.watch(max_mb=1) as watch:
        compiled(logs)(tf.zeros(3_000_000))
    [finding] = errors(watch)
    assert "at 12 MB, the step was too large to hold" in finding.message
    assert finding.next == "watch again with max_mb=2"
    with dbg.watch(max_mb=2) as watch:
        compiled(logs)(tf.zeros(3_000_000))
    assert blamed(watch) == ("Log", "log")
    assert sum(each.stat().st_size for each in watch.path.rglob("*") if each.is_file()) < 2e6
    assert "too large" in refusal("replay", watch.path)


@fresh
def test_no_xla_says_that_random_numbers_differ():
    with dbg.watch(xla=False) as watch:
        compiled(lambda seed: tf.random.stateless_normal([2], seed))(tf.constant([1, 2]))
    assert any("XLA's random numbers" in each for each in watch.not_inspected())


@fresh
def test_bad_data_is_named_and_hides_no_birth():
    step = compiled(lambda data, x: (data * 2.0, logs(x)))
    data = tf.constant([np.nan, 1.0, 2.0])
    with dbg.watch() as watch:
        step(data, tf.constant([-1.0]))
    fed, born = errors(watch)
    assert fed.message == "bad data: NaN was fed in, as argument 0 of a compiled function"
    assert fed.next == "check the data where it is made"
    assert (born.op, born.python.text[-3:]) == ("Log", "log")


@fresh
def test_an_overflow_beside_a_given_mask_is_never_ok():
    step, mask = compiled(lambda mask, x: mask + tf.exp(x)), tf.constant([0.0, -np.inf])
    with dbg.watch(max_mb=1) as watch:
        step(mask, tf.fill([2_000_000, 2], 100.0) * [1.0, 0.0])
    assert report(watch.path)["outcome"] == "unknown"
