"""--sanitize thread. TensorFlow is slow to start under TSAN, so each run tries many cases."""

import textwrap

import pytest
from commands import DATA, as_printed, line_of, refusal, report, script, tfndbg

import tfnative_dbg as dbg

SOURCE = DATA / "races.cc"
FLAGS = ["--debug", SOURCE, "--sanitize", "thread"]
SPLITS = ["shard", "parallel_for", "eigen", "schedule", "own_pool", "threads"]
STOCK = ["MaxPool", "UnsortedSegmentSum"]
STOCK += [op + suffix for op in ("Relu", "Relu6", "Elu", "Selu") for suffix in ("", "Grad")]
START = f"""
import os, subprocess, sys, threading
import numpy as np
import tensorflow as tf
import tfnative_dbg as dbg

tf.config.threading.set_intra_op_parallelism_threads(int(os.environ.get("THREADS", 2)))
SPLITS = {SPLITS}
ops = dbg.swap({str(SOURCE)!r}, sanitize=os.environ.get("SANITIZE", ()))
x = tf.ones([16])

def on_two_threads(action):
    threads = [threading.Thread(target=action) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
"""


def _run(folder, body, *flags, **options):
    file = script(folder, START + textwrap.dedent(body))
    ran = tfndbg("run", *(flags or FLAGS), "--out", folder / "out", file, cwd=folder, **options)
    return ran, report(folder / "out")


def _at(comment):
    return f"at races.cc:{line_of(SOURCE, f'// {comment}')}"


def test_a_race_between_shards_is_found_and_replayed(tmp_path):
    _, summary = _run(tmp_path, "ops.sum_shards(x, racy=True)", status=1)

    [finding] = summary["findings"]
    assert (summary["outcome"], finding["op"]) == ("sanitizer", "SumShards")
    assert finding["python"]["text"] == "ops.sum_shards(x, racy=True)"
    assert finding["message"] == f"data race between two shards, in SumShards {_at('add')}"
    assert finding["sanitizer"]["facts"] == [
        f"write of size 4 {_at('add')} by a shard of this call",
        f"previous write of size 4 {_at('add')} by a shard of this call",
        "in a local variable",
    ]
    assert finding["next"].startswith("tfndbg replay")
    assert finding["message"] in as_printed(finding["next"], tmp_path, status=1)


@pytest.fixture(scope="module")
def on_one_thread(tmp_path_factory):
    """The script makes the swap. Its own watch ends in order, and then two nodes race."""
    folder = tmp_path_factory.mktemp("one_thread")
    body = """
        with dbg.watch(out="inner"):
            ops.sum_shards(x, racy=True)
            if (child := os.fork()) == 0:
                ops.sum_shards(x, racy=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        # A shell cannot run under TSAN, but the Python that it starts does.
        code = "import ctypes; ctypes.CDLL(None).__tsan_init"
        subprocess.run(f"{sys.executable} -c '{code}'", shell=True, check=True)

        @tf.function
        def step(a, b):
            return [ops.count_calls(each, how="global") for each in (a, b)]
        step(x, x + 1)
    """
    _, summary = _run(folder, body, "--sanitize", "thread", status=1, THREADS=1, SANITIZE="thread")
    return summary, report(folder / "inner")


def test_a_race_between_two_nodes_needs_the_script(on_one_thread):
    [finding] = on_one_thread[0]["findings"]
    assert finding["message"] == f"data race between two calls, in CountCalls {_at('global')}"
    assert "count_calls" in finding["python"]["text"]
    _, earlier, memory = finding["sanitizer"]["facts"]
    assert earlier.endswith(f"{_at('global')} by another call, of CountCalls")
    assert memory.endswith("::all_calls")
    assert "tfndbg run --sanitize=thread " in finding["next"]


def test_says_what_one_thread_and_a_fork_hide(on_one_thread):
    assert {gap for gap in on_one_thread[1]["not_inspected"] if "races" in gap} == {
        "races between shards of SumShards: the rebuilt code was never split, as the pool has "
        "one thread",
        "races between calls of SumShards: none ran while another rebuilt kernel did",
        "races in a forked process: TSAN does not work there",
    }


def test_every_planted_race_is_found(tmp_path):
    body = """
        for how in [*SPLITS, "memcpy"]:
            ops.sum_shards(x, how=how, racy=True)
        ops.add_later(x, racy=True)
        on_two_threads(lambda: ops.count_calls(x, racy=True))
        on_two_threads(lambda: ops.count_calls(x, how="reader"))
    """
    _, summary = _run(tmp_path, body, status=1, TSAN_OPTIONS="halt_on_error=0")

    found = [each["sanitizer"] for each in summary["findings"]]
    # Each call has a number, which is in the name of its shards.
    for call in range(1, len(SPLITS) + 1):
        assert any(f" {call} SumShards'" in each["text"] for each in found), SPLITS[call - 1]
    facts = [" ".join(each["facts"]) for each in found]
    for comments in (["fill", "copy"], ["given", "taken"], ["member"], ["reader"]):
        assert any(all(_at(comment) in each for comment in comments) for each in facts), comments


def test_mended_and_stock_kernels_give_no_report(tmp_path):
    body = """
        for _ in range(3):
            for how in [*SPLITS, "memcpy", "worker_id", "thread_local"]:
                on_two_threads(lambda: print(ops.sum_shards(x, how=how).numpy()[0], end=" "))
            for how in ("tsl", "absl", "resource"):
                on_two_threads(lambda: ops.count_calls(x, how=how))

        @tf.function
        def chain(y):
            for how in SPLITS:
                left = ops.sum_shards(ops.count_calls(y, how="resource"), how=how)
                right = ops.add_later(ops.count_calls(y, how="resource"))
                right = tf.reshape(ops.negate_each(tf.reshape(right, [4, 2, 2])), [16])
                y = ops.sum_shards((left + 7 * right) / 32)
            # It has no lock, but each step ends before the next.
            return ops.count_calls(y, how="global")
        for _ in range(20):
            x = chain(x)
        assert x.numpy().tolist() == [1] * 16

        def stock(images):
            with tf.GradientTape() as tape:
                tape.watch(images)
                bent = tf.nn.relu(tf.nn.selu(images)) + tf.nn.relu6(tf.nn.elu(images))
            pooled = tf.nn.max_pool2d(bent, 2, 2, "VALID")
            rows = tf.reshape(images, [64, -1])
            sums = tf.math.unsorted_segment_sum(rows, np.arange(64, dtype="int32") % 8, 8)
            return tape.gradient(bent, images), pooled, sums
        images = np.random.default_rng(0).normal(size=[8, 64, 64, 16]).astype("float32")
        rebuilt = tf.function(stock)(images)
        ops.restore()
        for ours, theirs in zip(rebuilt, tf.function(stock)(images), strict=True):
            assert ours.numpy().tobytes() == theirs.numpy().tobytes()
    """
    ran, summary = _run(tmp_path, body)

    assert (summary["outcome"], summary["findings"]) == ("ok", [])
    assert ran.stdout.count("16.0") == 3 * 9 * 2
    assert {swap["op"] for swap in summary["swapped"] if swap["calls"]} >= set(STOCK)
    unsplit = [gap for gap in summary["not_inspected"] if "never split" in gap]
    assert unsplit == ["races between shards of CountCalls: the rebuilt code was never split"]


def test_tsan_cannot_join_a_running_process():
    with pytest.raises(dbg.Error, match="tfndbg run --sanitize thread"):
        dbg.swap("Log", sanitize="thread")


@pytest.mark.parametrize("rival", ["address", "guard"])
def test_rivals_are_refused(rival):
    assert "cannot be used together" in refusal("build", "Log", "--sanitize", f"thread,{rival}")


def test_a_fuzzer_refuses_it(tmp_path):
    assert "cannot use TSAN" in refusal("fuzz", "Log", "--sanitize", "thread", cwd=tmp_path)
