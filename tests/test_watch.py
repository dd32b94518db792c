import ctypes
import os
import resource
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfnative_dbg as dbg
from tfnative_dbg.catalog import registry


@tf.function
def step(x):
    return tf.exp(tf.cumsum(x, name="first"), name="second")


def test_health_has_each_output():
    x = tf.constant([[4.0, 0.0, -1.0]])
    with dbg.watch("full") as run:
        tf.sqrt(x)
    [row] = [row for row in run.health() if row.op == "Sqrt"]
    assert (row.dtype, row.shape, row.slot) == ("float32", (1, 3), 0)
    assert (row.nan, row.zero, row.positive, row.max, row.mean, row.variance) == (1, 1, 1, 2, 1, 1)
    assert row.device.endswith("CPU:0")
    assert run.health().to_pandas().query("op == 'Sqrt'")["nan"].tolist() == [1]


def test_levels():
    x = tf.constant([-1.0])
    with dbg.watch("record") as record, dbg.watch() as check:
        tf.sqrt(x), tf.abs(x)
    assert {"Sqrt", "Abs"} <= set(record.calls()["op"])
    assert (len(record.health()), len(record.findings())) == (0, 0)
    assert "the level was record" in record.not_inspected()[0]
    assert list(check.health()["op"]) == ["Sqrt"]
    assert [(finding.kind, finding.op) for finding in check.findings()] == [("nonfinite", "Sqrt")]


def test_an_infinity_in_the_data_is_only_a_note():
    with dbg.watch() as fed:
        tf.exp(tf.constant([-np.inf, 0.0, 1.0]) + 1.0)
    assert [(f.severity, f.cause) for f in fed.findings()] == [("note", "fed")]


def test_results_stay_bit_for_bit():
    function = tf.function(lambda x: tf.math.log(tf.nn.softmax(x)) @ tf.transpose(x))
    x = tf.constant([[0.0, 200.0], [0.3, 0.7]])
    unwatched = function(x).numpy().tobytes()
    with dbg.watch("full") as run:
        assert function(x).numpy().tobytes() == unwatched
    assert "MatMul" in run.health()["op"]


def test_filters():
    x = tf.ones([64])
    with (
        dbg.watch("full", ops=["tf.math.exp"]) as by_op,
        dbg.watch("full", nodes="fir*", every=3) as by_node,
    ):
        for _ in range(7):
            step(x)
    assert [(row.op, row.step) for row in by_op.health()] == [("Exp", n) for n in range(1, 8)]
    assert [(row.node, row.step) for row in by_node.health()] == [("first", 3), ("first", 6)]
    assert any("filters left out" in spot for spot in by_node.not_inspected())


def test_op_filter_covers_what_onednn_runs():
    x = tf.ones([1, 4, 4, 1])
    with dbg.watch("full", ops="MaxPool") as run:
        tf.nn.max_pool2d(x, 2, 2, "VALID")
    assert (run.health()[0].op, run.health()[0].ran_as) == ("MaxPool", "_MklNativeMaxPool")


def test_eager_steps():
    with dbg.watch("full", ops="Neg", every=2) as run:
        for _ in range(4):
            tf.negative(float(run.step()))
    assert [(row.step, row.min) for row in run.health()] == [(2, -2), (4, -4)]


def test_async_kernels():
    queue = tf.queue.FIFOQueue(1, [tf.float32])
    with dbg.watch("full", ops="QueueDequeueV2") as run:
        waiting = threading.Thread(target=queue.dequeue)
        waiting.start()
        queue.enqueue([[1.0, np.nan]])
        waiting.join()
    assert [(row.count, row.nan) for row in run.health()] == [(2, 1)]


def test_callback_gets_batches_live_and_off_the_kernels_thread():
    batches, threads, arrived = [], set(), threading.Event()

    def on_health(batch):
        batches.append(list(batch["count"]))
        threads.add(threading.get_native_id())
        arrived.set()

    with dbg.watch(on_health=on_health, ops="Neg") as run:
        tf.negative([1.0])
        assert arrived.wait(60)
        for size in range(2, 1000):
            tf.negative(np.ones(size))
    assert [count for batch in batches for count in batch] == list(range(1, 1000))
    assert len(batches) < 500
    assert threads.isdisjoint(run.health()["thread"])


def test_callbacks_error_is_raised_at_the_end():
    with pytest.raises(ZeroDivisionError), dbg.watch(on_health=lambda _: 1 / 0):
        assert tf.negative(1.0) == -1


def test_says_what_it_could_not_read():
    x = tf.ones([2])
    with dbg.watch("full") as run:
        tf.function(tf.sqrt, jit_compile=True)(x)
        tf.raw_ops.Empty(shape=[3], dtype=tf.float32)
        tf.cast(x, tf.dtypes.experimental.float8_e5m2)
    spots = "\n".join(run.not_inspected())
    assert "inside XLA cluster" in spots
    assert "may be uninitialized, from Empty" in spots
    assert "cannot be scanned, from Cast" in spots


def test_bad_options(tmp_path):
    for options in ({"level": "all"}, {"every": 0}, {"max_mb": 0.01}, {"ops": "lgo"}):
        with pytest.raises(dbg.Error, match="\nnext: "):
            dbg.watch(**options)
    dbg.watch(out=tmp_path).stop()
    with pytest.raises(dbg.Error, match="already holds a recording"):
        dbg.watch(out=tmp_path)


def _resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.fresh
def test_a_million_steps_stay_within_the_cap(tmp_path):
    def run_steps(count):
        for _ in range(count):
            run.step()
            tf.raw_ops.Neg(x=x)

    x = tf.constant([1.0])
    with dbg.watch("full", out=tmp_path, ops=["Neg", "Sqrt"], max_mb=4) as run:
        tf.sqrt(-x)
        run_steps(50_000)
        before = _resident_bytes()
        run_steps(950_000)
        assert _resident_bytes() - before < 2e6
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) <= 4e6
    health = run.health()
    assert health["step"][-1] == 1_000_000
    [dropped] = [int(spot.split()[0]) for spot in run.not_inspected() if "older tensor" in spot]
    assert dropped + len(health) == 1_000_002
    assert run.findings()[0].op == "Sqrt"


@pytest.mark.fresh
def test_a_full_disk_shrinks_the_recording_and_spares_the_job():
    x = tf.constant([1.0])
    with dbg.watch("full", ops="Neg") as run:
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))
        for _ in range(10_000):
            x = -x
    assert x == 1
    assert any("could not grow" in spot for spot in run.not_inspected())
    assert run.health()["min"][-1] == 1


@pytest.mark.fresh
def test_a_forked_child_has_a_part_of_its_own():
    with dbg.watch("full", ops="Neg") as run:
        if (child := os.fork()) == 0:
            tf.negative([1.0])
            os._exit(0)
        os.waitpid(child, 0)
        tf.negative([1.0, 2.0])
    assert list(run.health()["count"]) == [1, 2]
    assert len(set(run.health()["worker"])) == 2


@pytest.mark.fresh
def test_another_devices_memory_is_read_by_a_copy():
    """An XLA device keeps a handle where a host tensor has its values."""
    from tensorflow.python import pywrap_tfe

    pywrap_tfe.TF_EnableXlaDevices()
    with dbg.watch("full", ops="Sqrt") as run, tf.device("/device:XLA_CPU:0"):
        assert np.isnan(tf.sqrt([-1.0]))
    [row] = run.health()
    assert (row.not_inspected, row.count, row.nan) == (None, 1, 1)


@pytest.mark.fresh
def test_refuses_a_device_class_that_is_laid_out_otherwise(tmp_path):
    def address(symbol):
        return ctypes.addressof(ctypes.c_char.in_dll(registry.framework(), symbol))

    vtable = (ctypes.c_size_t * 40).from_address(address("_ZTVN10tensorflow16ThreadPoolDeviceE"))
    compute = "_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE"
    slot = list(vtable).index(address(compute))
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        moved = bytes(ctypes.c_size_t(vtable[slot + 1]))
        os.pwrite(memory.fileno(), moved, ctypes.addressof(vtable) + 8 * slot)

    with pytest.raises(dbg.Error, match="cannot be watched: ThreadPoolDevice::Compute is not in"):
        dbg.watch(out=tmp_path)
    with pytest.raises(dbg.Error, match="is not a recording"):
        dbg.open(tmp_path)
