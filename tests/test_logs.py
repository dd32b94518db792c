"""TensorFlow's C++ messages, in scripts and in a notebook."""

import ctypes
import logging
import sys
import textwrap
import threading

import pytest
import tensorflow as tf
from jupyter_client import KernelManager

import tfnative_dbg as dbg


class Collector(logging.Handler):
    def __init__(self):
        super().__init__()
        self.records = []
        self.arrived = threading.Event()
        tf.get_logger().addHandler(self)
        tf.get_logger().setLevel(logging.INFO)

    def emit(self, record):
        self.records.append(record)
        self.arrived.set()


@pytest.mark.fresh
def test_a_message_has_its_kernel_and_its_line():
    function = tf.function(lambda x: tf.linalg.cholesky(x, name="factor"))
    with dbg.watch("record") as run:
        function(-tf.eye(2))
    [row] = [row for row in run.logs() if row.severity == "WARNING"]
    assert row.file.endswith("/cholesky_op.cc") and row.line > 0
    assert (row.op, row.node, row.step) == ("Cholesky", "factor", 1)
    assert 'name="factor"' in row.python.text


@pytest.mark.fresh
def test_vlog_is_for_chosen_files_and_ends_with_the_watch():
    function = tf.function(tf.cumsum)
    with dbg.watch(vlog={"common_runtime/executor.cc": 1}) as verbose:
        function(tf.ones([2]))
    with dbg.watch() as quiet:
        function(tf.ones([2]))
    assert {file.rpartition("/")[2] for file in verbose.logs()["file"]} == {"executor.cc"}
    assert any("Cumsum" in message for message in verbose.logs()["message"])
    assert len(quiet.logs()) == 0
    with pytest.raises(dbg.Error, match="is not a VLOG level"):
        dbg.watch(vlog={"executor": "high"})


@pytest.mark.fresh
def test_messages_are_forwarded_while_a_step_is_still_running():
    collector, queue = Collector(), tf.queue.FIFOQueue(1, tf.float32, shapes=[()])

    @tf.function
    def step(x):
        return queue.dequeue_many(tf.cast(tf.math.is_nan(tf.linalg.cholesky(x)[0, 0]), tf.int32))

    with dbg.watch(forward_logs=True):
        thread = threading.Thread(target=step, args=[-tf.eye(2)])
        thread.start()
        arrived = collector.arrived.wait(60)
        queue.enqueue(1.0)
        thread.join()
    assert arrived
    [record] = collector.records
    assert (record.levelname, record.filename, record.op) == (
        "WARNING",
        "cholesky_op.cc",
        "Cholesky",
    )


@pytest.mark.fresh
def test_megabytes_are_logged_while_another_thread_holds_the_gil():
    collector, text, count = Collector(), "é%s" * 2000, 500
    tf.get_logger().handlers = [collector]
    started = tf.queue.FIFOQueue(1, tf.int32)

    @tf.function
    def chatter():
        with tf.control_dependencies([started.enqueue(0)]):
            for _ in tf.range(count):
                tf.print(text, output_stream=tf.compat.v1.logging.warning)

    with dbg.watch(forward_logs=True) as run:
        thread = threading.Thread(target=chatter)
        thread.start()
        started.dequeue()
        # A function called through PyDLL keeps the GIL.
        ctypes.PyDLL(None).usleep(500_000)
        thread.join()
    assert [message.strip() for message in run.logs()["message"]] == [text] * count
    assert [record.getMessage().strip() for record in collector.records] == [text] * count


def test_a_real_notebook(tmp_path):
    cell = """
        import contextlib, logging, sys, tensorflow as tf, tfnative_dbg as dbg
        tf.get_logger().handlers = [logging.StreamHandler(sys.stdout)]
        with dbg.watch(forward_logs=True) as run:
            tf.linalg.cholesky(-tf.eye(2))  # <b>here</b>
            with contextlib.suppress(tf.errors.OpError):
                tf.io.read_file("<script>alert(1)</script>")
        display(run.logs(), run.placements(), run)
    """
    manager = KernelManager(transport="ipc", connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=tmp_path)
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        reply = client.execute_interactive(
            textwrap.dedent(cell), output_hook=messages.append, timeout=600
        )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    contents = [message["content"] for message in messages]
    assert reply["content"]["status"] == "ok", contents
    printed = "".join(each["text"] for each in contents if each.get("name") == "stdout")
    assert "Cholesky decomposition was not successful" in printed
    findings, logs, placements, report = (c["data"]["text/html"] for c in contents if "data" in c)
    for shown in (findings, report):
        assert "NaN born in Cholesky" in shown and "# &lt;b&gt;here&lt;/b&gt;" in shown
    assert "&lt;script&gt;alert(1)" in logs and "<script>" not in logs
    assert ">Cholesky</td>" in placements
