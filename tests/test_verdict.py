"""When a run is ok, and when that is unknown."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time

import far
import pytest
import tensorflow as tf
from commands import report, script, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.summary import summarize
from tfnative_dbg.report.terminal import report_text
from tfnative_dbg.ui import routes
from tfnative_dbg.ui.library import Library

FORKS = multiprocessing.get_context("fork")


def verdict(path):
    """The last line, once the JSON, a notebook and the tab are seen to agree with it."""
    line = report_text(Folder(path)).plain.splitlines()[-1].partition("; recording in")[0]
    assert summarize(Folder(path))["outcome"] == line.partition(":")[0]
    assert line in dbg.open(path)._repr_html_()
    library = Library(path, None)
    assert routes.READING["verdict"](library, {"job": library.names()[0]})["text"] == line
    return line


def counts(path):
    summary = summarize(Folder(path))
    return summary["kernels_inspected"], summary["kernels_seen"]


def _work(_=None):
    return float(tf.sqrt(4.0))


def _work_and_die():
    _work()
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_job_is_ok_only_once_it_has_ended():
    with dbg.watch(ops="Sqrt") as run:
        _work()
        assert verdict(run.path) == "unknown: the job is still running; 1 kernel call seen"
    assert verdict(run.path) == "ok: no NaN or infinity was born in 1 kernel call"
    assert counts(run.path) == (1, 1)


def test_what_the_user_chose_not_to_read_is_ok():
    with dbg.watch("record", ops="Sqrt") as run:
        tf.sqrt(-1.0)
    assert verdict(run.path) == "ok: 1 kernel call seen, none inspected"
    assert counts(run.path) == (0, 1)


def test_a_watch_that_saw_nothing():
    with dbg.watch() as idle:
        pass
    with dbg.watch(nodes="misspelt*") as filtered:
        tf.sqrt(-1.0)
    assert verdict(idle.path).startswith("unknown: no kernel ran")
    assert verdict(filtered.path).startswith("unknown: the filters left out every kernel")


def test_a_healthy_xla_cluster_is_ok():
    x = tf.ones([2])
    with dbg.watch() as run:
        tf.function(tf.sqrt, jit_compile=True)(x)
    assert verdict(run.path).startswith("ok: no NaN or infinity came out of")
    assert len(set(counts(run.path))) == 1


def test_a_dtype_that_cannot_be_scanned_matters_if_it_has_a_nan():
    x = tf.constant([1e9])
    with dbg.watch() as floats:
        tf.cast(x, tf.dtypes.experimental.float8_e4m3fn)
    with dbg.watch("full") as integers:
        tf.quantization.quantize(x, 0, 1, tf.qint8)
    assert verdict(floats.path).startswith("unknown: tensors of a dtype that cannot be scanned")
    assert verdict(integers.path).startswith("ok: ")


@pytest.mark.fresh
def test_a_nan_on_a_device_that_was_not_read():
    far.load()
    x = tf.constant([-1.0])
    # With a filter, nothing checks what leaves a function on a device.
    with dbg.watch(ops="Sqrt") as run:
        with tf.device("CPU:0"):
            _work()
        with tf.device("FAR:0"):
            tf.function(tf.sqrt)(x)
    assert verdict(run.path) == (
        "unknown: tensors in accelerator memory were not read; 2 kernel calls seen, 1 inspected"
    )


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize(
    ("step", "said"),
    [
        (lambda x, w: tf.sqrt(x), "ok: no NaN or infinity was born outside the allow-list"),
        (lambda x, w: tf.where(x > 0, tf.sqrt(x) * x, x), "ok: "),
        (lambda x, w: w.assign(tf.math.log(x + 1)), "ok: "),
        (
            lambda x, w: w.assign(tf.sqrt(x)),
            "unknown: a NaN that the allow-list let pass reached a",
        ),
        (
            lambda x, w: tf.reduce_sum(tf.sqrt(x)),
            "unknown: a NaN that the allow-list let pass spread",
        ),
    ],
    ids=["returned", "masked", "infinite mask", "weights", "spread"],
)
def test_what_becomes_of_an_allowed_birth(wrap, step, said):
    x, w = tf.constant([-1.0, 4.0]), tf.Variable([0.0, 0.0])
    with dbg.watch(allow=["Sqrt", "Log"], stop_on_nan=True) as run:
        wrap(lambda x: step(x, w))(x).numpy()
    assert verdict(run.path).startswith(said)
    assert len(run.findings()) == 0


@pytest.mark.fresh
def test_a_killed_job(tmp_path):
    def job():
        with dbg.watch(out=tmp_path):
            _work_and_die()

    (process := FORKS.Process(target=job)).start()
    process.join()
    assert verdict(tmp_path).startswith("unknown: the job was killed")


@pytest.mark.fresh
def test_a_killed_child():
    with dbg.watch() as reaped:
        (process := FORKS.Process(target=_work_and_die)).start()
        process.join()
    assert "was killed by signal 9" in verdict(reaped.path)
    with dbg.watch() as not_reaped:
        if (child := os.fork()) == 0:
            _work_and_die()
        os.waitid(os.P_PID, child, os.WEXITED)
    assert "did not end in order" in verdict(not_reaped.path)
    assert "the rest of the work of process-" in not_reaped.not_inspected()[0]


@pytest.mark.fresh
def test_children_that_end_as_they_should():
    with dbg.watch() as run:
        assert pickle.loads(pickle.dumps(os._exit)) is os._exit
        if (child := os.fork()) == 0:
            os._exit(int(_work()))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        subprocess.run([sys.executable, "-c", ""], preexec_fn=lambda: None, check=True)
        with FORKS.Pool(2) as pool:
            pool.map(_work, range(4))
        # These are ended while they start.
        FORKS.Pool(4).terminate()
        lasting = FORKS.Pool(1)
        lasting.apply(_work)
    assert verdict(run.path).startswith("ok: no NaN")
    lasting.terminate()
    assert verdict(run.path).startswith("ok: no NaN")


def test_a_script_may_end_by_os_exit(tmp_path):
    code = script(tmp_path, "import os, tensorflow as tf; tf.sqrt(4.0); os._exit(0)")
    tfndbg("run", "--error-exitcode", 7, "--out", tmp_path / "out", code)
    # The launcher has stored the checksums that the script could not.
    [ring] = tmp_path.glob("out/*/events.bin")
    ring.write_bytes(ring.read_bytes()[:-1] + b"\1")
    assert report(tmp_path / "out")["outcome"] == "unknown"


@pytest.mark.fresh
def test_a_server_is_ok_once_its_jobs_have_ended():
    # Its first call runs more kernels than the later ones.
    _work()
    with dbg.watch() as local:
        _work()
    with dbg.serve() as server:
        with dbg.watch(stream=server.address):
            _work()
            server.wait_for_worker(60)
            # The views are read in turn, so they agree only once every call has arrived.
            while counts(server.path) != counts(local.path):
                time.sleep(0.01)
            assert "has not reached its end" in verdict(server.path)
        assert verdict(server.path).startswith("ok: no NaN")
    assert verdict(server.path).startswith("ok: no NaN")
