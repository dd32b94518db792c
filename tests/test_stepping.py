"""Pausing and stepping a job from the server's side."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import tensorflow as tf
from commands import BIN, ROOT, line_of, report, script, started, tfndbg
from hypothesis import given
from hypothesis import strategies as st

import tfnative_dbg as dbg
from tfnative_dbg.recording import values
from tfnative_dbg.recording.slices import parse_slice

DIGITS = ROOT / "examples/digits.py"


@pytest.mark.fresh
def test_continue_to_the_infinity_in_another_process(tmp_path):
    flags = ["--hang-after", 1, "--exit-on-hang", "--out", tmp_path]
    with (
        dbg.serve(pause=True) as server,
        started(BIN / "tfndbg", "run", *flags, "--stream", server.address, DIGITS) as job,
    ):
        worker = server.wait_for_worker(300)
        stop = worker.continue_until("inf", timeout=100)
        assert (stop.op, stop.function, stop.step) == ("Log", "train_step", 2)
        assert (stop.python.file, stop.python.line) == (str(DIGITS), line_of(DIGITS, "math.log"))
        zeros = stop.inputs[0].value() == 0
        assert zeros.sum() == stop.inputs[0].health.zero > 0
        assert (np.isneginf(stop.outputs[0].value()) == zeros).all()
        assert "stopped after Log (call 2 of train_step)" in str(stop)

        assert (
            "is paused by a debug server" in tfndbg("status", tmp_path, "--hang-after", 0.1).stdout
        )
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(1.5)
        worker.resume()
        assert worker.wait(100) is None and worker.state == "ended"
        assert "epoch 3" in job.communicate()[0] and job.returncode == 0
    assert [each["kind"] for each in report(tmp_path)["findings"]][:1] == ["nonfinite"]


@contextlib.contextmanager
def _in_a_thread(work, threads=1):
    with dbg.serve(pause=True) as server, dbg.watch(stream=server.address):
        jobs = [threading.Thread(target=work) for _ in range(threads)]
        for job in jobs:
            job.start()
        worker = server.wait_for_worker(60)
        try:
            yield worker
        finally:
            worker.resume()
            for job in jobs:
                job.join()


@pytest.mark.fresh
def test_each_way_of_going_on():
    weight, wide = tf.Variable([[1.0]]), tf.ones([300, 300])

    @tf.function
    def grow():
        product = tf.nn.relu(tf.nn.bias_add(weight @ weight, [1.0]))  # fused
        weight.assign_add(tf.ones([1, 1]))
        return tf.cumsum(product), tf.exp(tf.cumsum(wide))  # totals

    grow.get_concrete_function()
    with _in_a_thread(lambda: [grow() for _ in range(40)]) as worker:
        first = worker.wait(60)
        assert (first.step, worker.state, worker.pause()) == (1, "paused", first)
        second = worker.step(60)
        assert second.step == 1 and second.node != first.node
        with pytest.raises(dbg.Error, match="gone on"):
            first.outputs[0].value()
        assert worker.continue_steps(3, 60).step == 4

        product = worker.continue_to("MatMul", 60)
        assert product.python.text.endswith("# fused")
        assert product.outputs[0].value() == product.step**2 + 1
        assert worker.continue_to("BiasAdd", 60).node == product.node
        assert worker.continue_to(f"test_stepping.py:{product.python.line + 2}", 60).op in (
            "Cumsum",
            "Exp",
            "ReadVariableOp",
        )
        # Exp overwrites its input, which is too large to be copied unasked.
        assert worker.continue_to("Exp", 60).inputs[0].value()[-1, 0] == 300

        written = worker.continue_until("mean > 10", "AssignAddVariableOp", 60)
        assert (written.step, written.outputs[0].value()) == (10, 11)
        assert worker.continue_until("min > 400", timeout=60).outputs[0].health.min == 401
        assert worker.continue_until("std>80", timeout=60).outputs[0].health.variance > 6400
        for bad in ("max", "max > nan", "mean > 1 or 1", "__import__('os')"):
            with pytest.raises(dbg.Error, match="is not a condition"):
                worker.continue_until(bad)
        with pytest.raises(TimeoutError):
            worker.continue_until("max < -1", timeout=0.5)


@pytest.mark.fresh
def test_a_line_is_not_taken_for_another_with_the_same_op():
    @tf.function
    def traced(x):
        for _ in range(300):
            x = tf.sin(tf.cumsum(x))  # many
        return tf.exp(x)  # wanted

    def work():
        for _ in range(4):
            traced(tf.sin(tf.exp(tf.ones([1]))))

    with _in_a_thread(work) as worker:
        worker.continue_steps(1, 60)
        for comment in ("# wanted", "# wanted", "# many"):
            stop = worker.continue_to(f"test_stepping.py:{line_of(__file__, comment)}", 60)
            assert stop.python.text.endswith(comment)
        assert stop.step == 3


@pytest.mark.fresh
def test_a_line_or_a_name_can_be_one_that_is_yet_to_come():
    def grow(x):
        product = tf.matmul(x, x, name="product")
        return tf.nn.relu(tf.nn.bias_add(product, x[0], name="biased"))  # not traced yet

    def work():
        x = tf.ones([2, 2]) * 1000
        x = tf.sin(x) + 2  # not run yet
        for function in (tf.function(grow), tf.function(grow), tf.function(grow)):
            for _ in range(2):
                x = function(x) / 2

    with _in_a_thread(work) as worker:
        worker.wait(60)
        for comment in ("# not run yet", "# not traced yet"):
            stop = worker.continue_to(f"test_stepping.py:{line_of(__file__, comment)}", 60)
            assert stop.step == (1 if "traced" in comment else None)
        worker.continue_steps(1, 60)
        assert worker.continue_to("biased", 60).step == 2
        # Only in the third trace is it that large.
        stop = worker.continue_until("max > 1e12", "biased", 60)
        assert stop.step == 5 and stop.outputs[0].health.max > 1e12


@pytest.mark.fresh
def test_ctrl_c_ends_a_pause():
    with dbg.serve(pause=True) as server, dbg.watch(stream=server.address):

        def interrupt():
            server.wait_for_worker().wait()
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            for _ in range(1000):
                tf.sin(1.0)


def _quotient(x):
    # Only the division is held back.
    with tf.control_dependencies(None):
        numerator = tf.cumsum(x) + 1
        divisor = tf.cumsum(numerator) - 1
    return numerator / divisor


def _with_slope(op, late="forward"):
    """A function in which either the op or its gradient is held back, so the other runs first."""

    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            delay = [tf.random.normal([1000, 1000])] if late == "forward" else []
            with tf.control_dependencies(delay):
                y = op(x)
        with tf.control_dependencies([y] if late == "gradient" else []):
            return y, tape.gradient(y, x)

    return lambda *inputs: [slope(tf.constant([n])) for n in inputs]


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("op", "name", "bad", "condition"),
    [
        (tf.math.log, "Log", 0.0, "inf"),
        (tf.math.log1p, "Log1p", -1.0, "inf"),
        (tf.math.cosh, "Cosh", 200.0, "nonfinite"),
        (tf.math.asin, "Asin", 2.0, "nan"),
        (_quotient, "RealDiv", 0.0, "inf"),
    ],
)
def test_an_op_is_not_overtaken_by_its_gradient(op, name, bad, condition):
    slopes = _with_slope(op)
    with _in_a_thread(lambda: slopes(0.5, 0.25, bad)) as worker:
        stop = worker.continue_until(condition, timeout=60)
        assert (stop.op, stop.step, stop.gradient_of) == (name, 3, None), str(stop)


@pytest.mark.fresh
def test_a_gradient_keeps_its_stop_if_the_forward_op_is_finite():
    slopes = _with_slope(tf.math.asin)
    with _in_a_thread(lambda: slopes(0.5, 0.25, 1.0, 0.5)) as worker:
        stop = worker.continue_until("inf", timeout=60)
        assert (stop.gradient_of, stop.step) == ("Asin", 3)
        assert np.isinf(stop.outputs[0].value()).all()


@pytest.mark.fresh
def test_a_gradient_keeps_its_stop_if_the_forward_op_has_run():
    slopes = _with_slope(tf.math.log, late="gradient")
    with _in_a_thread(lambda: slopes(0.5, 0.25, 0.0, 0.0)) as worker:
        assert worker.continue_until("inf", timeout=60).op == "Log"
        stop = worker.continue_until("inf", timeout=60)
        assert (stop.gradient_of, stop.step) == ("Log", 3)


@pytest.mark.fresh
def test_a_pause_holds_every_thread():
    one, counts, done = tf.constant(1.0), {}, threading.Event()

    def count():
        while not done.is_set():
            tf.sin(one)
            counts[threading.get_ident()] = counts.get(threading.get_ident(), 0) + 1

    with _in_a_thread(count, threads=3) as worker:
        worker.resume()
        while len(counts) < 3:
            done.wait(0.01)
        assert worker.pause(60).op == "Sin"
        done.wait(0.2)
        held = dict(counts)
        done.wait(0.3)
        done.set()
        assert counts == held


@pytest.mark.parametrize("victim", ["server", "sender"])
def test_a_death_during_a_pause_lets_the_job_go(victim, tmp_path):
    text = """
        import sys, tfnative_dbg as dbg
        server = dbg.serve(pause=True)
        print(server.address, flush=True)
        print(server.wait_for_worker().wait().op, flush=True)
        sys.stdin.read()
    """
    job_text = """
        import tensorflow as tf, tfnative_dbg as dbg
        with dbg.watch(stream=input()) as run:
            print(run._writer.sender.pid, flush=True)
            print(int(tf.cumsum([1, 2])[1]))
    """
    with (
        started(sys.executable, script(tmp_path, text)) as server,
        started(sys.executable, script(tmp_path, job_text, "job.py")) as job,
    ):
        print(server.stdout.readline().strip(), file=job.stdin, flush=True)
        sender = int(job.stdout.readline())
        assert server.stdout.readline() == "Cumsum\n"
        os.kill(server.pid if victim == "server" else sender, signal.SIGKILL)
        assert job.communicate(timeout=100)[0] == "3\n"


_BOUND = st.none() | st.integers(-5, 5)
_INDEX = (
    st.integers(-2, 1)
    | st.builds(slice, _BOUND, _BOUND, st.sampled_from([None, 2, -1]))
    | st.just(...)
)


@given(st.lists(_INDEX, max_size=3))
def test_a_slice_is_parsed(indices):
    def spelled(index):
        if not isinstance(index, slice):
            return "..." if index is ... else str(index)
        return " : ".join(
            "" if n is None else str(n) for n in (index.start, index.stop, index.step)
        )

    assert parse_slice(f" [{', '.join(map(spelled, indices))}] ") == tuple(indices)


@given(st.lists(st.lists(st.floats(width=32), max_size=6), min_size=1, max_size=4))
def test_the_servers_health_is_the_hooks(blocks):
    arrays = [np.array(block, "float32") for block in blocks]
    native = vars(dbg.health(np.concatenate(arrays)))
    scale = max(abs(native["min"]), abs(native["max"])) if native["min"] <= native["max"] else 0
    ours = values.health_of(arrays)
    assert ours.pop("variance") == pytest.approx(
        native.pop("variance"), abs=scale**2 * 1e-6, nan_ok=True
    )
    assert ours.pop("mean") == pytest.approx(native.pop("mean"), abs=scale * 1e-6, nan_ok=True)
    assert ours == native
