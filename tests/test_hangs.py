"""Jobs that stall, jobs that are only slow, and the signals that a user sends them."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time

import pytest
import tensorflow as tf
from commands import BIN, DATA, line_of, refusal, report, run, script, started, tfndbg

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


def _hang(folder, code, *arguments):
    """Of a job that --exit-on-hang has ended."""
    flags = ["--hang-after", "1", "--exit-on-hang", "--out", folder / "out"]
    with started(BIN / "tfndbg", "run", *flags, code, *arguments) as job:
        assert job.wait(300) == 124
    return report(folder / "out")["findings"][0]


def _as_printed(command, typed):
    program, *arguments = shlex.split(command)
    with started(BIN / program, *arguments) as debugger:
        return debugger.communicate(typed, timeout=300)[0]


CALLS_BUSY = f"""
    import sys, tensorflow as tf, tfnative_dbg as dbg
    op = getattr(dbg.swap({str(DATA / "busy.cc")!r}), sys.argv[1])
    print("calling", flush=True)
    op()
"""


def test_a_spin_is_a_hang_whatever_its_name_and_gdb_finds_it(tmp_path):
    code, out = script(tmp_path, CALLS_BUSY), tmp_path / "live"
    with started(BIN / "tfndbg", "run", "--out", out, code, "spin_ids") as job:
        assert job.stdout.readline() == "calling\n"
        live = _status_once_hung(out)
        assert "CountForEver" in _as_printed(live["next"], "thread 1\nbt 3\ndetach\n")
    ended = _hang(tmp_path, code, "convert_ids")
    assert live["message"].startswith("hang: SpinIds has been computing")
    assert ended["message"].startswith("hang: ConvertIds has been computing")
    assert "ConvertIds" in _as_printed(ended["next"], "tf op\nkill\n").partition("calling")[2]


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("HashIds", "ops.hash_ids()"),
        ("MatMul", "x @ x"),
        ("Cholesky", "tf.linalg.cholesky(x)"),
        ("EagerPyFunc", "tf.py_function(lambda: sum(i for i in range(10**11)), [], tf.int64)"),
    ],
)
def test_a_long_kernel_that_works_is_no_hang(op, call, tmp_path):
    text = f"""
        import tensorflow as tf, tfnative_dbg as dbg
        ops = dbg.swap({str(DATA / "busy.cc")!r})
        x = tf.eye(6000, dtype=tf.float64)
        while True:
            {call}
    """
    flags = ["--hang-after", "0.3", "--exit-on-hang", "--out", tmp_path / "out"]
    with started(BIN / "tfndbg", "run", *flags, script(tmp_path, text)) as job:
        assert "whether that will end cannot be told" in _read_until(job.stderr, f"but {op} ")
        job.terminate()
        assert job.wait(120) == 128 + signal.SIGTERM
    assert report(tmp_path / "out")["outcome"] == "error"


@pytest.mark.parametrize(
    "source",
    [
        "Dataset.from_generator(slowly, tf.int32)",
        "Dataset.range(10).repeat().map(lambda i: tf.fill([9], i)).filter(lambda x: x[0] > 2)",
        "Dataset.range(10**12).filter(lambda i: i < 0)",
    ],
)
def test_a_pipeline_that_gets_on_is_no_hang(source, tmp_path):
    text = f"""
        import time, tensorflow as tf
        from tensorflow.data import Dataset

        def slowly():
            while True:
                yield time.sleep(0.01) or 1

        next(iter({source}.shuffle(3_000_000)))
    """
    flags = ["--hang-after", "1", "--exit-on-hang", "--out", tmp_path / "out"]
    with started(BIN / "tfndbg", "run", *flags, script(tmp_path, text)) as job:
        _read_until(job.stderr, "elements keep flowing")


def test_a_filter_that_drops_all_of_an_endless_source(tmp_path):
    text = """
        import tensorflow as tf
        numbers = tf.data.Dataset.range(10).repeat()
        numbers = numbers.filter(lambda i: i > 10)  # drops
        next(iter(numbers.batch(4).prefetch(1)))
    """
    finding = _hang(tmp_path, script(tmp_path, text))
    assert (finding["op"], finding["python"]["text"][-5:]) == ("FilterDataset", "drops")


def test_a_generator_that_blocks_is_not_blamed_for_a_later_failure(tmp_path):
    text = """
        import sys, tensorflow as tf

        def lines():
            yield sys.stdin.readline()  # blocks

        list(tf.data.Dataset.from_generator(lines, tf.string))
        tf.gather([1.0], 5)
    """
    out, code = tmp_path / "out", script(tmp_path, text)
    with started(BIN / "tfndbg", "run", "--hang-after", "1", "--out", out, code) as job:
        _read_until(job.stderr, "next: ")
        job.communicate("more\n", timeout=120)
    failure, stall = report(out)["findings"]
    assert (job.returncode, failure["op"], stall["severity"]) == (1, "GatherV2", "note")
    assert stall["python"]["text"].endswith("# blocks")


def test_a_forked_loader_is_blamed_and_not_the_parent_that_waits(tmp_path):
    code = DATA / "cases/hang_keras_pydataset_fork.py"
    finding = _hang(tmp_path, code)
    assert (finding["op"], finding["python"]["line"]) == ("StridedSlice", line_of(code, "culprit"))


def test_a_worker_that_blocks_in_python_is_blamed(tmp_path):
    text = """
        import multiprocessing, time, tensorflow as tf

        def load(index):
            time.sleep(1000)  # blocks

        pool = multiprocessing.get_context("fork").Pool(1)
        list(tf.data.Dataset.from_generator(lambda: pool.map(load, [0]), tf.int32))
    """
    assert _hang(tmp_path, script(tmp_path, text))["python"]["text"].endswith("# blocks")


def test_status_says_what_repeats_and_on_which_data(tmp_path):
    code = DATA / "cases/hang_keras_endless_validation.py"
    held_out = f"{code.name}:{line_of(code, 'held_out =')} "
    expected = r"run one_step_on_data \(evaluate\) \d+ times, now \S+ times a second, "
    expected += f".* endless .*{held_out}"
    with started(BIN / "tfndbg", "run", "--out", tmp_path, code) as job:
        findings, end = [], time.monotonic() + 120
        while not any(re.search(expected, each["message"]) for each in findings):
            assert job.poll() is None and time.monotonic() < end, findings
            asked = subprocess.run(
                [BIN / "tfndbg", "status", tmp_path, "--json"], capture_output=True
            )
            findings = json.loads(asked.stdout)["findings"] if asked.stdout else time.sleep(2) or []
    [finding] = findings
    assert (finding["severity"], finding["python"]["line"]) == ("note", line_of(code, "culprit"))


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
    # Reading the others would stop the worker for long enough to miss a heartbeat.
    assert all(any(frame["python"] for frame in each["frames"]) for each in finding["threads"])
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
