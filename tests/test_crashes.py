"""Who is blamed for a crash, what is saved of it, and its replay."""

import ctypes
import os
import shutil
import signal
import sys
import threading
import time

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, crashed, line_of, refusal, report, run, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.errors import Error
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.replay.choice import choose
from tfnative_dbg.replay.script import write_script

PLANTED = DATA / "planted.cc"


def _once_in_flight(folder, op):
    while not any(f.node.op == op for part in Folder(folder).parts for f in in_flight(part)):
        time.sleep(0.01)


def _beside_a_waiting_kernel(bug, folder):
    ops, queue = dbg.swap(PLANTED), tf.queue.FIFOQueue(1, tf.float32)
    threading.Thread(target=queue.dequeue).start()
    _once_in_flight(folder, "QueueDequeueV2")

    @tf.function
    def step(x):
        return ops.planted(tf.cumsum(x), bug=bug, name="suspect")  # planted

    step(tf.ones([2, 3]))


@pytest.mark.fresh
@pytest.mark.parametrize("bug", ["null", "shard"])
def test_the_right_kernel_of_several_in_flight(bug, tmp_path):
    number, [finding] = crashed(lambda: _beside_a_waiting_kernel(bug, tmp_path), tmp_path)
    assert (number, finding.op, finding.node, finding.step) == (
        signal.SIGSEGV,
        "Planted",
        "suspect",
        1,
    )
    assert finding.python.text.endswith("# planted")
    assert finding.attributes == {"bug": f'"{bug}"'}
    assert [(each["dtype"], each["shape"]) for each in finding.inputs] == [("float32", [2, 3])]
    assert (finding.stack[0]["file"], finding.stack[0]["line"]) == (
        str(PLANTED),
        line_of(PLANTED, f"// {bug}"),
    )
    assert ("in a shard on a pool thread" in finding.message) == (bug == "shard")
    assert finding.timeline[-1]["op"] == "Cumsum"
    assert "QueueDequeueV2" in [each["op"] for each in finding.pending]


@pytest.mark.fresh
def test_a_kernels_own_thread_gives_candidates(tmp_path):
    _, [finding] = crashed(lambda: _beside_a_waiting_kernel("thread", tmp_path), tmp_path)
    assert "the candidates are QueueDequeueV2, Planted" in finding.message
    assert finding.op is None


@pytest.mark.fresh
def test_a_constructor(tmp_path):
    _, [finding] = crashed(lambda: _beside_a_waiting_kernel("constructor", tmp_path), tmp_path)
    assert finding.message == "SIGABRT outside any kernel, in the constructor of Planted"
    assert (finding.node, finding.python.text.rpartition("# ")[2]) == ("suspect", "planted")


@pytest.mark.fresh
@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGBUS])
def test_a_crash_outside_tensorflow(number, tmp_path):
    def action():
        tf.abs(1.0)
        ctypes.string_at(0) if number == signal.SIGSEGV else signal.raise_signal(number)  # outside

    ended_by, [finding] = crashed(action, tmp_path)
    assert (ended_by, finding.op) == (number, None)
    assert finding.message.startswith(f"{number.name} outside any kernel")
    assert finding.python.text.endswith("# outside")


@pytest.mark.fresh
def test_after_sigkill_the_recording_shows_what_ran(tmp_path):
    def kill():
        _once_in_flight(tmp_path, "QueueDequeueV2")
        os.kill(os.getpid(), signal.SIGKILL)

    def action():
        threading.Thread(target=kill).start()
        tf.queue.FIFOQueue(1, tf.float32).dequeue()  # waiting

    number, [finding] = crashed(action, tmp_path)
    assert (number, finding.op) == (signal.SIGKILL, "QueueDequeueV2")
    assert finding.python.text.endswith("# waiting")


def test_an_overwritten_input_needs_a_rerun(tmp_path):
    function = tf.function(lambda x: tf.math.log(tf.cumsum(x), name="late"))
    for name, keep in (("plain", ()), ("kept", "late")):
        with dbg.watch(out=tmp_path / name, keep_inputs=keep):
            function(tf.ones([2_000_000]))
            function(tf.zeros([2_000_000]))
    assert dbg.open(tmp_path / "plain").findings()[0].saved["missing"] == [
        {"name": "x", "reason": "overwritten"}
    ]
    with pytest.raises(Error, match=r"were not saved: x \(overwritten\)"):
        choose(tmp_path / "plain")
    saved = (choose(tmp_path / "kept").saved / "input-0.pb").read_bytes()
    assert not tf.io.parse_tensor(saved, tf.float32).numpy().any()


def test_resources_and_what_passes_the_cap_are_named(tmp_path):
    variable = tf.Variable([3e38])
    with dbg.watch(out=tmp_path / "resource"):
        variable.assign_add([3e38])
    assert "resource (a resource)" in refusal("replay", tmp_path / "resource")
    with dbg.watch(out=tmp_path / "large", max_mb=2) as large:
        tf.math.log(tf.zeros([1_000_000]))
    assert large.findings()[0].saved["missing"] == [{"name": "x", "reason": "too large"}]
    assert sum(file.stat().st_size for file in large.path.rglob("*")) < 2e6


@pytest.mark.parametrize(
    ("op", "action"),
    [
        ("Log", lambda: tf.math.log(tf.constant([[0, 2], [3, 4]], tf.bfloat16))),
        ("RealDiv", lambda: np.arange(200.0).reshape(2, 100) / tf.zeros([], tf.float64)),
        ("AddN", lambda: tf.add_n([tf.fill([2], 3e38)] * 2)),
        (
            "MatMul",
            tf.function(
                lambda: tf.nn.relu(
                    tf.random.uniform([3, 9], 1e30, 2e30) @ tf.fill([9, 3], 1e30) + tf.ones([3])
                )
            ),
        ),
    ],
)
def test_the_script_makes_the_same_birth(op, action, tmp_path):
    with dbg.watch(out=tmp_path / "it's a rün") as first:
        action()
    replay = choose(first.path)
    write_script(replay.saved, replay.script)
    shutil.copytree(replay.script.parent, tmp_path / "sent")
    with dbg.watch() as again:
        path = tmp_path / "sent/replay.py"
        exec(compile(path.read_text(), path, "exec"), {"__file__": str(path)})
    was, now = first.findings()[0], again.findings()[0]
    assert (now.op, now.ran_as, now.inputs, now.outputs) == (
        op,
        was.ran_as,
        was.inputs,
        was.outputs,
    )


def test_replay_of_a_crash(tmp_path):
    first, again = tmp_path / "first", tmp_path / "again"
    status = 128 + signal.SIGSEGV
    ran = tfndbg("run", "--out", first, DATA / "cases/crash_ragged_to_tensor.py", status=status)
    assert f"next: tfndbg gdb --replay {first}" in ran.stderr
    (first / "replay").mkdir()
    (first / "replay/replay.py").write_text("print('this came with the recording')")

    assert not tfndbg("replay", first, "--out", again, status=status).stdout
    assert report(again)["findings"][0]["inputs"] == report(first)["findings"][0]["inputs"]
    text = (first / "replay/replay.py").read_text()
    assert "tfnative_dbg" not in text and len(text.splitlines()) < 30
    run(sys.executable, first / "replay/replay.py", status=-signal.SIGSEGV)


def test_replay_under_a_sanitizer(tmp_path):
    first, again = tmp_path / "first", tmp_path / "again"
    tfndbg("run", "--out", first, DATA / "plant.py", PLANTED, "null", status=128 + signal.SIGSEGV)
    line = line_of(PLANTED, "// null")
    flags = ["--debug", PLANTED, "--sanitize", "address"]
    tfndbg("replay", first, "--out", again, *flags, status=1)
    [finding] = report(again)["findings"]
    assert (finding["kind"], finding["sanitizer"]["frames"][0]["line"]) == ("sanitizer", line)
