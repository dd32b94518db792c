"""Each kind of `next:` line, run as printed. Hangs and the fuzzer test their own."""

import ast
import contextlib
import io
import json
import os
import shlex
import shutil
import signal
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from commands import (
    DATA,
    as_printed,
    line_of,
    next_line,
    refusal,
    report,
    run,
    script,
    swapped_calls,
    tfndbg,
)

import tfnative_dbg as dbg
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.replay.choice import choose

PLANTED, TREE = DATA / "planted.cc", DATA / "tree"
SEGV = 128 + signal.SIGSEGV
ARGUMENTS = ["an ärgument", "$HOME;", "--debug"]
FIRST, SECOND = "tfndbg-runs/0001", "tfndbg-runs/0002"


@pytest.fixture
def here(tmp_path):
    (tmp_path / "it's a földer").mkdir()
    return tmp_path / "it's a földer"


def _advice(here, text, *flags, status=0):
    """Runs a script that insists on its arguments, and returns the advice."""
    start = f"""
        import sys, tensorflow as tf, tfnative_dbg as dbg
        assert sys.argv[1:] == {ARGUMENTS!r}
    """
    script(here, start + text, "my job.py")
    return next_line(tfndbg("run", *flags, "my job.py", *ARGUMENTS, cwd=here, status=status).stderr)


def test_a_crash_in_an_op_that_the_script_swapped_in(here):
    text = f"""
        dbg.swap({str(PLANTED)!r}).planted(tf.ones([2, 2]), bug="null")
    """
    advice = _advice(here, text, "--out", "a rün", status=SEGV)
    at_compute, at_crash = as_printed(advice, here, "continue\n").split("SIGSEGV", 1)
    assert f"planted.cc:{line_of(PLANTED, 'context->input(0)')}" in at_compute
    assert f"planted.cc:{line_of(PLANTED, '// null')}" in at_crash

    # The recording's word alone builds nothing.
    advice = next_line(refusal("replay", "a rün", cwd=here))
    assert "SIGSEGV in Planted" in as_printed(advice, here, status=SEGV)


def test_a_crash_with_no_saved_call_keeps_the_flags_from_any_folder(here, tmp_path):
    text = """
        import ctypes
        assert tf.nn.l2_loss([3.0, 4.0]) == 200.5
        ctypes.string_at(0)
    """
    (here / "tensör flow").symlink_to(TREE)
    _advice(here, text, "--debug", "L2Loss", "--source", "tensör flow", status=SEGV)
    advice = next_line(tfndbg("report", here / FIRST, cwd=tmp_path).stdout)
    assert "SIGSEGV" in as_printed(advice, tmp_path)


def test_an_error_in_a_kernel_whose_source_is_not_known(here):
    text = """
        dense = tf.function(lambda x, w: tf.nn.relu(tf.nn.bias_add(x @ w, w[0])))
        any_shape = tf.TensorSpec([None, None])
        dense.get_concrete_function(any_shape, any_shape)(tf.ones([2, 3]), tf.ones([4, 5]))
    """
    shown = as_printed(_advice(here, text, status=1), here)
    assert "_MklNativeFusedMatMul, node MklNativeFusedMatMul\n  in0: float32[2,3]" in shown


def test_an_error_in_a_rebuilt_kernel_stops_in_its_source(here):
    text = f"""
        dbg.swap({str(DATA / "faulty.cc")!r}).unchecked_index([1.0], -1)
    """
    shown = as_printed(_advice(here, text, status=1), here, "tf op\n")
    assert "faulty.cc:" in shown and "UncheckedIndex, node" in shown


def test_an_input_that_was_not_saved(here):
    text = """
        tf.exp(1000.0)
        tf.math.log(tf.zeros([200_000])).numpy()
    """
    _advice(here, text, "--allow", "Exp", "--max-mb", "2")
    as_printed(next_line(refusal("replay", FIRST, cwd=here)), here)
    assert choose(here / SECOND).ran_as == "Log"


@pytest.mark.fresh
def test_a_watch_in_python_is_told_of_arguments_and_not_flags(here):
    with dbg.watch(out=here, max_mb=2):
        tf.math.log(tf.zeros([200_000])).numpy()
    with pytest.raises(dbg.Error) as refused:
        choose(here)
    arguments = next_line(str(refused.value)).removeprefix("watch again with ")
    with eval(f"dbg.watch({arguments})") as again:
        tf.math.log(tf.zeros([200_000])).numpy()
    assert choose(again.path).ran_as == "Log"


def test_a_crash_under_a_watch_in_python_names_the_script(here):
    text = """
        import ctypes, sys, tensorflow as tf, tfnative_dbg as dbg
        with dbg.watch(out=sys.argv[1]):
            tf.abs(1.0), ctypes.string_at(0)
    """
    script(here, text, "my job.py")
    died = run(sys.executable, "my job.py", "a rün", cwd=here, status=-signal.SIGSEGV)
    advice = next_line(as_printed(next_line(died.stderr), here))
    shutil.rmtree(here / "a rün")
    assert "SIGSEGV" in as_printed(advice.partition("then run: ")[2], here)


def test_replay_rebuilds_if_it_is_given_the_source(here):
    with dbg.watch(out=here / "first"):
        tf.nn.l2_loss([3e38]).numpy()
    assert "inf" in tfndbg("replay", "first", cwd=here).stdout
    assert "100.5" in tfndbg("replay", "first", "--source", TREE, cwd=here).stdout
    assert swapped_calls(here / SECOND) == {"L2Loss": 1}


@pytest.mark.fresh
def test_what_a_replay_builds(here):
    def built(action, name, asked=None):
        with dbg.watch(out=here / name):
            action().numpy()
        return choose(here / name).kernels(asked or Choice([]), ["replay"])

    def fused():
        x = tf.fill([3, 3], 1e30)
        return tf.function(lambda x: tf.nn.relu(tf.nn.bias_add(x @ x, x[0])))(x)

    def log(dtype=tf.float32):
        return tf.math.log(tf.zeros([], dtype))

    dbg.swap("Log", keep_optimizers=True)
    assert built(log, "rebuilt from headers") == Choice(["Log"], [])
    assert built(lambda: log(tf.float16), "stock") == Choice([])
    os.environ["TFNDBG_SOURCE"] = str(TREE)
    assert built(lambda: log(tf.float16), "half") == Choice(["Log"], ["float16"])
    assert built(fused, "fused").kernels == ["_MklNativeFusedMatMul"]
    del os.environ["TFNDBG_SOURCE"]

    # A recording's word alone never gets a file compiled, or a flag passed to the compiler.
    [file] = (here / "rebuilt from headers").glob("*/process.json")
    file.write_text(
        file.read_text().replace('"--debug=Log"', '"--debug=Log", "--copt=-DX", "--ex=x"')
    )
    with contextlib.redirect_stderr(io.StringIO()) as said:
        assert choose(file.parent.parent).kernels(Choice([]), ["replay"]) == Choice([])
    assert said.getvalue().endswith(" --debug=Log --copt=-DX\n")


def test_a_misspelt_op(here):
    assert "cwise_op_log.cc" in as_printed(next_line(refusal("which", "Lgo")), here)


def test_a_recording_of_the_first_release_has_no_flags(here):
    _advice(here, "    tf.gather([1.0], 5)", status=1)
    file = here / FIRST / "recording.json"
    added = ("cwd", "kernel_flags", "keep_optimizers", "hang_after", "exit_on_hang")
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k not in added})
    )
    advice = next_line(tfndbg("report", FIRST, cwd=here).stdout)
    assert "GatherV2, node GatherV2" in as_printed(advice, here)


def test_from_a_nan_in_model_code_to_the_history_of_its_input(here):
    text = """
        step = tf.function(lambda x: tf.math.log(tf.cumsum(x, name="total")), jit_compile=True)
        for x in (3.0, 2.0, 1.0, -1.0, -2.0):
            print(step(tf.constant([x])), tf.exp(1000.0))
    """
    advice = _advice(here, text, "--allow", "Exp", "--no-xla")
    stopped = as_printed(advice, here, status=1)
    assert "NonFiniteError: NaN born in Log" in stopped
    rows = as_printed(next_line(stopped), here).splitlines()[1:]
    assert [(row.split()[1], row.split()[-1]) for row in rows] == [
        ("total:0", mean) for mean in ("3", "2", "1", "-1")
    ]


def test_a_nan_from_behind_a_filter(here):
    advice = _advice(here, "    print(tf.abs(tf.sqrt(-1.0)) + 1)", "--ops", "AddV2")
    assert "NaN born in Sqrt" in as_printed(advice, here)


def test_each_nan_in_a_rebuilt_kernel_leads_to_its_own_call(here):
    text = """
        print(tf.math.log([0.0]))
        print(tf.math.log([-7.0]))
    """
    _advice(here, text, "--debug", "Log")
    second = report(here / FIRST)["findings"][1]
    shown = as_printed(second["next"], here)
    assert "cwise_ops_common.h" in shown and "in0: float32[1] [-7]" in shown


def test_allowing_a_note_leaves_the_rest_of_its_line(here):
    text = """
        import os
        masked = lambda x: tf.where(x > 0, x * tf.math.log(x), 0.0) + tf.math.log(x + y)
        for y in (1.0, 0.0):
            print(tf.function(masked)(tf.zeros([1])))
            if "BOTH" not in os.environ: break
    """
    advice = _advice(here, text).partition("if that is meant, add ")[2]
    again = f"tfndbg run {advice} 'my job.py' {shlex.join(ARGUMENTS)}"
    as_printed(again, here)
    assert report(here / SECOND)["findings"] == []
    assert "infinity born in Log" in as_printed(f"BOTH=1 {again}", here)


def test_allowing_a_keras_note_leaves_the_rest_of_the_model():
    def fit(x, **options):
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(n, dtype="mixed_float16") for n in (8, 1)]
        model = keras.Sequential(layers)
        scaled = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=2.0**20)
        model.compile(scaled, "mse", jit_compile=False)
        with dbg.watch(**options) as watch:
            model.fit(np.full([4, 4], x), np.ones([4, 1]), verbose=0)
        return watch.findings()

    [note] = fit(1.0)
    allow = ast.literal_eval(note.next.partition("watch with allow=")[2])
    assert len(fit(1.0, allow=allow)) == 0
    # This overflows in another Cast, which has the same line.
    first = fit(1e6, allow=allow)[0]
    assert (first.severity, first.op, first.python) == ("error", note.op, note.python)


@pytest.mark.parametrize("wrap", [tf.function, lambda step: step])
def test_the_history_that_a_watch_in_python_is_told_of(wrap):
    step = wrap(lambda x: tf.math.log(tf.cumsum(x)))
    with dbg.watch("full") as watch:
        for x in (3.0, -1.0):
            step(tf.constant([x])).numpy()
    history = eval(watch.findings()[0].next.partition(", with ")[2], {"run": watch})
    assert [row.mean for row in history if row.op == "Cumsum"] == [3, -1]
