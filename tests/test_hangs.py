"""Jobs that stall, jobs that are only slow, and the signals that a user sends them."""

import json
import os
import signal
import socket
import sys

import pytest
import tensorflow as tf
from commands import BIN, DATA, refusal, report, run, script, started, tfndbg

import tfnative_dbg as dbg

QUEUE = DATA / "cases/hang_queue_dequeue.py"


def _status_once_hung(folder):
    while True:
        asked = tfndbg("status", folder, "--hang-after", "1", "--json")
        if (finding := json.loads(asked.stdout)["findings"][0])["severity"] == "error":
            return finding


def _read_until(stream, text):
    read = ""
    while text not in read:
        line = stream.readline()
        assert line, read
        read += line
    return read


def test_status_and_sigquit(tmp_path):
    with started(BIN / "tfndbg", "run", "--out", tmp_path, QUEUE) as job:
        assert job.stdout.readline() == "stepping\n"
        finding = _status_once_hung(tmp_path)
        os.killpg(job.pid, signal.SIGQUIT)
        assert "hang: QueueDequeueManyV2 has waited" in job.communicate(timeout=60)[1]
    assert (job.returncode, report(tmp_path)["outcome"]) == (128 + signal.SIGQUIT, "hang")

    step, kernel = finding["pending"]
    assert (step["function"], step["python"]["text"]) == ("train_step", "print(train_step())")
    assert (kernel["op"], kernel["async"], kernel["seconds"] >= 1) == (
        "QueueDequeueManyV2",
        True,
        True,
    )
    main, *others = finding["threads"]
    assert [entry["idle"] for entry in others] == [True] and len(others[0]["threads"]) > 1
    frames = [frame["function"] for frame in main["frames"]]
    native = next(index for index, name in enumerate(frames) if "KernelAndDeviceFunc::Run" in name)
    assert native < frames.index("quick_execute") < frames.index("<module>")
    assert "is running TensorFlow on this host" in refusal("status", tmp_path)


def test_ctrl_c_reports_and_a_second_one_ends_the_job(tmp_path):
    text = f"""
        import tensorflow as tf, tfnative_dbg as dbg
        ops = dbg.swap({str(DATA / "planted.cc")!r})
        print("spinning", flush=True)
        ops.planted([1.0], bug="spin")
    """
    out = tmp_path / "out"
    with started(BIN / "tfndbg", "run", "--out", out, script(tmp_path, text)) as job:
        assert job.stdout.readline() == "spinning\n"
        _status_once_hung(out)
        os.killpg(job.pid, signal.SIGINT)
        shown = _read_until(job.stderr, "press it again")
        assert "hang: Planted has been computing" in shown and "PlantedOp::Compute" in shown
        os.killpg(job.pid, signal.SIGINT)
        job.communicate(timeout=60)
    assert (job.returncode, report(out)["findings"][0]["op"]) == (128 + signal.SIGINT, "Planted")


def test_what_is_only_slow_is_no_hang(tmp_path):
    text = """
        import threading, time, tensorflow as tf

        @tf.function
        def counts(seconds):
            x, end = tf.ones([4]), tf.timestamp() + seconds
            while tf.timestamp() < end:
                x = tf.sqrt(x)
            return x

        @tf.function
        def converges(steps):
            return tf.while_loop(lambda i, x: i < steps, lambda i, x: (i + 1, x), (0, 1.0))

        never = tf.queue.FIFOQueue(1, tf.float32)
        waiting = threading.Thread(target=never.dequeue)
        waiting.start()
        counts(tf.constant(2.0, tf.float64))
        converges(tf.constant(400_000))
        time.sleep(3)
        never.enqueue(1.0)
    """
    flags = ["--hang-after", "0.5", "--exit-on-hang", "--out", tmp_path / "out"]
    tfndbg("run", *flags, script(tmp_path, text))
    assert report(tmp_path / "out")["findings"] == []


def test_a_stall_that_ends_is_only_a_note(tmp_path):
    text = """
        import sys, tensorflow as tf
        lines = tf.data.Dataset.from_generator(lambda: [sys.stdin.readline()], tf.string)
        print(len(list(lines)))
    """
    out, code = tmp_path / "out", script(tmp_path, text)
    with started(BIN / "tfndbg", "run", "--hang-after", "1", "--out", out, code) as job:
        shown = _read_until(job.stderr, "next: ")
        assert "PyFunc, in a tf.data pipeline, has not returned" in shown and "<lambda>" in shown
        assert job.communicate("more\n", timeout=60)[0] == "1\n"
    summary = report(out)
    assert (job.returncode, summary["outcome"]) == (0, "ok")
    assert summary["findings"][0]["message"].endswith("and then went on")


@pytest.mark.fresh
def test_a_deadline_has_its_kernel_and_what_led_up_to_it():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        waiting = tf.queue.FIFOQueue(1, tf.float32).dequeue()  # empty
        factor = tf.linalg.cholesky(fed := tf.compat.v1.placeholder(tf.float32))
        with pytest.raises(tf.errors.DeadlineExceededError), dbg.watch("record") as watch:
            session.run(factor, {fed: [[-1.0]]})
            session.run(waiting, options=tf.compat.v1.RunOptions(timeout_in_ms=200))
    [finding] = watch.findings()
    assert finding.message == "QueueDequeueV2 failed with DEADLINE_EXCEEDED"
    assert finding.python.text.endswith("# empty")
    assert "Cholesky" in [call["op"] for call in finding.timeline]
    assert any("Cholesky decomposition" in log["message"] for log in finding.logs)


@pytest.mark.fresh
def test_a_peer_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent, tf.Graph().as_default():
        target = f"grpc://127.0.0.1:{silent.getsockname()[1]}"
        config = tf.compat.v1.ConfigProto(operation_timeout_in_ms=500)
        with pytest.raises(tf.errors.DeadlineExceededError), dbg.watch() as watch:
            tf.compat.v1.Session(target, config=config).run(tf.constant(1))  # asks
    [finding] = watch.findings()
    assert (
        finding.message
        == f"DEADLINE_EXCEEDED: the job waited for {target}, and no answer ever came"
    )
    assert finding.python.text.endswith("# asks")


def _alone_on_a_network(*command):
    """TensorFlow's server binds every interface, so it gets a namespace that has only loopback."""
    enter = ["unshare", "--user", "--map-root-user", "--net"]
    return run(*enter, sys.executable, DATA / "on_loopback.py", *command)


def test_cluster_set_up_and_a_remote_error(tmp_path):
    _alone_on_a_network("cluster", BIN / "tfndbg", tmp_path)
    [silent] = report(tmp_path / "silent")["findings"]
    assert (
        "waited for /job:worker/task:0 at 127.0.0.1:2222, and no answer ever came"
        in silent["message"]
    )
    assert [each["op"] for each in silent["pending"]] == [None]
    assert silent["python"]["text"].endswith("# connects")
    [remote] = report(tmp_path / "remote")["findings"]
    assert remote["message"].startswith(
        "INVALID_ARGUMENT on the remote side, from grpc://127.0.0.1:2223"
    )


def test_a_collective_names_the_worker_that_never_came(tmp_path):
    _alone_on_a_network("workers", BIN / "tfndbg", tmp_path / "shared")
    finding = report(tmp_path / "shared")["findings"][0]
    assert (finding["kind"], finding["op"]) == ("hang", "CollectiveReduceV2")
    assert finding["python"]["text"].endswith("# reduces")
    collective = finding["collective"]
    assert (collective["group_size"], collective["waiting"]) == (2, ["/job:worker/task:0"])
    assert [each["task"] for each in collective["missing"]] == ["/job:worker/task:1"]
    assert (
        f"waits on instance {collective['instance_key']}; /job:worker/task:1 never"
        in finding["message"]
    )

    # As if the other worker's part were still on its own host.
    [other] = [
        part for part in (tmp_path / "shared").glob("process-*") if part.name != finding["worker"]
    ]
    other.rename(tmp_path / other.name)
    assert "has no part in this recording" in report(tmp_path / "shared")["findings"][0]["message"]
