"""Jobs that are killed or run out of memory. Each kills itself, in place of the OOM killer."""

import os
import resource
import runpy
import signal
import tarfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, crashed, errors, line_of, report, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.environment import processes
from tfnative_dbg.findings.memory.growth import Growth
from tfnative_dbg.launch import memory_sampler
from tfnative_dbg.recording import closing, metadata
from tfnative_dbg.recording.memory import History
from tfnative_dbg.watch import hooks
from tfnative_dbg.watch.options import Options
from tfnative_dbg.watch.recorder import ProcessRecorder

CASE = DATA / "cases/memory_retracing.py"
MB = 10**6
KILLED = "the script was ended by signal 9 (Killed)"


def _used(pid="self"):
    return memory.used if (memory := processes.memory(pid)) else 0


def _launched(job, out, limit_mb=250):
    """As `tfndbg run`, but in a fork, which need not import TensorFlow. Kills it at the limit."""
    hooks.load()
    options, launcher, limit = Options("check"), os.getpid(), _used() + limit_mb * MB
    metadata.create(out, options.as_metadata())
    if (child := os.fork()) == 0:
        try:
            ProcessRecorder(out, options, launcher)
            job()
        finally:
            os._exit(1)
    ended = threading.Event()
    sampler = threading.Thread(target=memory_sampler.sample_until, args=(ended, out, child))
    sampler.start()
    while 0 < _used(child) < limit:
        time.sleep(0.01)
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    ended.set()
    sampler.join()
    closing.close_run(out, status)
    [found] = dbg.open(out).findings()
    assert (found.kind, found.signal) == ("crash", signal.SIGKILL)
    assert found.message.startswith(KILLED)
    return found


def _megabytes(count, seconds=0.0):
    """A data set of elements of 1 MB."""

    def elements():
        for _ in range(count):
            time.sleep(seconds)
            yield np.ones(MB // 4, "float32")

    return tf.data.Dataset.from_generator(elements, output_signature=tf.TensorSpec([MB // 4]))


def test_retracing(tmp_path):
    said = tfndbg("run", "--out", tmp_path, CASE, status=137).stderr
    [found] = report(tmp_path)["findings"]
    memory = found["memory"]
    assert (found["kind"], found["function"], found["op"]) == ("crash", "encode", None)
    assert found["python"]["line"] == line_of(CASE, "<- culprit")
    assert memory["traces"] == found["step"] >= 10
    assert 0.5 < memory["bytes_per_step"] * memory["traces"] / (300 * MB) < 1.5
    assert 500 * MB < memory["peak_bytes"] < 2000 * MB
    assert f"encode, which was traced {memory['traces']} times" in said
    assert "input_signature with None for the sizes of `ids`" in found["next"]
    assert "more with each step" in said

    # Damaged figures are left out.
    for file in (*tmp_path.glob("*/memory.json"), *tmp_path.glob("*/holders.json")):
        file.write_text(file.read_text().replace("1", "2"))
    [found] = dbg.open(tmp_path).findings()
    assert (found.message, found.memory) == (KILLED, None)


@pytest.mark.fresh
def test_retracing_without_a_launcher(tmp_path):
    _, [found] = crashed(lambda: runpy.run_path(str(CASE)), tmp_path)
    assert (found.severity, found.function) == ("note", "encode")
    assert found.python.line == line_of(CASE, "<- culprit")
    assert all(found.memory.values())


@pytest.mark.fresh
def test_retracing_for_a_python_value(tmp_path):
    """Its traces have no large constant, and take most of their memory in their first call."""

    @tf.function(autograph=False)
    def scale(x, rate):
        for _ in range(100):
            x = tf.sin(x) * rate
        return x

    def job():
        for index in range(1000):
            scale(tf.ones(2), index / 1000)

    found = _launched(job, tmp_path, 130)
    assert found.function == "scale" and "pass `rate` to scale as a tensor" in found.next


@pytest.mark.fresh
def test_a_filling_shuffle(tmp_path):
    def job():
        data = _megabytes(1000, 0.002).shuffle(4).cache()
        data = data.shuffle(800)  # the large one
        next(iter(data.batch(2)))

    found = _launched(job, tmp_path)
    assert found.op.startswith("ShuffleDataset") and found.python.text.endswith("# the large one")
    assert "shuffle, which was filling with up to 800 elements of 1 MB" in found.message
    assert (found.memory["bytes_per_step"], found.memory["traces"]) == (None, None)


@pytest.mark.fresh
def test_a_filling_cache(tmp_path):
    def job():
        data = _megabytes(1000, 0.003).cache()  # in memory
        step = tf.function(tf.reduce_sum)
        for batch in data.shuffle(4).batch(2):
            step(batch)

    found = _launched(job, tmp_path)
    assert found.op.startswith("CacheDataset") and found.python.text.endswith("# in memory")
    assert 1.5 * MB < found.memory["bytes_per_step"] < 4.5 * MB


@pytest.mark.fresh
def test_a_large_tensor(tmp_path):
    def job():
        tf.random.truncated_normal([200 * MB])  # too large

    found = _launched(job, tmp_path)
    assert found.op == "TruncatedNormal" and found.python.text.endswith("# too large")
    assert "a large tensor" in found.message


@pytest.mark.fresh
def test_a_leak_in_python_is_not_blamed_on_bystanders(tmp_path):
    def job():
        few, many, kept = tf.function(tf.reduce_sum), tf.function(tf.reduce_max), []
        # The shuffle has room for the leak, and the cache's elements are just its size.
        data = _megabytes(4).cache().repeat().shuffle(1000)
        for index, element in enumerate(data):
            few(element[: index % 3])
            many(element[: index // 10])
            kept.append(element + 1)
            time.sleep(0.003)

    found = _launched(job, tmp_path)
    assert "had been growing" in found.message and "held by" not in found.message
    assert found.memory["traces"] is None
    assert 0.7 * MB < found.memory["bytes_per_step"] < 1.4 * MB


@pytest.mark.fresh
def test_a_job_that_is_killed_while_its_memory_is_flat(tmp_path):
    def job():
        table = np.ones(MB // 2, "float32")
        step = tf.function(lambda ids: tf.gather(table, ids))
        for length in range(12):
            step(tf.range(length))
        for _ in range(150):
            step(tf.range(3))
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)

    found = _launched(job, tmp_path, 1000)
    assert (found.message, found.python, found.memory["traces"]) == (KILLED, None, None)
    assert found.memory["peak_bytes"] > 100 * MB and found.memory["bytes_per_step"] < 10_000
    assert "its memory was flat" in found.next


def _forked(job, out):
    if (child := os.fork()) == 0:
        try:
            with dbg.watch(out=out):
                job()
        finally:
            os._exit(0)
    return child


def _ask_for_too_much():
    tf.ones([1 << 24, 1 << 24])  # more than the address space


def _keep_tensors():
    kept = [tf.ones([10 * MB])]
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 100 * MB, before[1]))
    try:
        kept += [tf.ones([10 * MB]) for _ in range(20)]
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.fresh
def test_resource_exhausted(tmp_path):
    jobs = _ask_for_too_much, _keep_tensors
    hooks.load()
    # At the same time, since the allocator sleeps for ten seconds before it gives up.
    for child in [_forked(job, tmp_path / job.__name__) for job in jobs]:
        os.waitpid(child, 0)
    [large], [small] = (errors(dbg.open(tmp_path / job.__name__)) for job in jobs)
    assert large.op == "Fill" and large.python.text.endswith("# more than the address space")
    assert "RESOURCE_EXHAUSTED" in large.message
    assert "one large tensor, of 1.13 PB with the shape [16777216, 16777216]" in large.message
    assert large.memory["peak_bytes"] > 100 * MB
    assert "no room for another tensor, of 40 MB" in small.message


@pytest.mark.fresh
def test_a_full_disk_is_not_memory():
    with pytest.raises(tf.errors.ResourceExhaustedError), dbg.watch() as run:
        tf.io.write_file("/dev/full", "text")
    assert errors(run)[0].memory is None


def test_an_old_recording_has_no_figures(tmp_path):
    with tarfile.open(DATA / "recording-format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert {found.memory for found in dbg.open(tmp_path).findings()} == {None}


@pytest.mark.parametrize("flat_seconds", [0, 600])
def test_a_slow_leak_shows_in_few_samples(flat_seconds):
    """For two hours, 5 MB in each step of 10 s."""
    history, leaking = History(400), 72_000
    for tick in range(leaking + flat_seconds * 10):
        history.add((tick * 10**8, min(tick, leaking) // 100 * 5 * MB))
    samples = history.samples()
    assert len(samples) <= 800
    assert Growth(samples, samples[-1][0]).bytes / MB == pytest.approx(
        0 if flat_seconds else 3600, rel=0.02
    )
