"""Where two recordings part."""

import json

import numpy as np
import tensorflow as tf
from commands import refusal, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.findings.diff.divergence import compare
from tfnative_dbg.recording.folder import Folder


def _diff(folder, program, *inputs, **options):
    for name, given in zip("ab", inputs, strict=True):
        with dbg.watch("full", out=folder / name, **options):
            program(given)
    return compare(Folder(folder / "a"), Folder(folder / "b"))


def _place(result):
    first = result["first"]
    return first["op"], first["python"].text.rpartition("# ")[2], first["step"]


def _in_python(action, x, name):
    """What the two runs do differently, hidden from the graph."""
    return tf.numpy_function(action, [x], tf.float32, name=name)


def test_equal_runs_of_two_traces(tmp_path):
    def program(_):
        function = tf.function(lambda x: tf.add_n([tf.cumsum(x * n) for n in range(20)]))
        for x in tf.data.Dataset.range(8).map(float, num_parallel_calls=4).batch(2).prefetch(2):
            function(x)

    result = _diff(tmp_path, program, None, None, hash=True)
    assert (result["first"], result["different"], result["not_compared"]) == (None, 0, [])
    assert result["compared"] > 100
    assert "same: " in tfndbg("diff", tmp_path / "a", tmp_path / "b").stdout


def test_graph_order_and_not_thread_order(tmp_path):
    """Two branches differ, and the one that is nearer to the inputs finishes last."""

    def program(shift):
        finished = tf.queue.FIFOQueue(1, tf.int32)

        def late(x):
            finished.dequeue()
            return x + shift * (x[0] == 3)

        def early(x):
            return x + shift * (x[0] == 6)

        @tf.function(autograph=False)
        def step(x):
            near = tf.numpy_function(late, [x], tf.float32, stateful=False)  # near
            far = tf.numpy_function(early, [tf.cumsum(x * 2.0)], tf.float32, stateful=False)
            with tf.control_dependencies([far]):
                finished.enqueue(0)
            return near + far

        for n in range(1, 5):
            step(tf.fill([2], float(n)))

    result = _diff(tmp_path, program, np.float32(0), np.float32(1))
    assert _place(result) == ("PyFuncStateless", "near", 3)
    assert [output["health"]["max"] for output in result["first"]["outputs"]] == [3, 4]


def test_in_a_loop_the_cause_comes_before_what_it_feeds(tmp_path):
    def program(shift):
        @tf.function
        def step(x):
            for i in tf.range(5):
                x = tf.cumsum(x)
                x += tf.reshape(_in_python(lambda i: shift * (i == 2), i, "odd"), [])  # odd
            return x

        step(tf.ones([2]))

    result = _diff(tmp_path, program, np.float32(0), np.float32(1))
    assert (result["first"]["node"].endswith("odd"), result["first"]["iteration"]) == (True, 2)


def test_only_a_hash_sees_the_order_of_values(tmp_path):
    def program(order):
        tf.square(np.array(order, "float32"))  # square

    assert _diff(tmp_path / "health", program, [1, 2], [2, 1])["first"] is None
    assert _place(_diff(tmp_path, program, [1, 2], [2, 1], hash=True)) == ("Square", "square", None)
    shown = tfndbg("diff", tmp_path / "a", tmp_path / "b", status=1).stdout
    assert "the runs part at Square" in shown and "compared by contents" in shown
    result = json.loads(tfndbg("diff", "--json", tmp_path / "a", tmp_path / "b", status=1).stdout)
    assert result["different"] == 1


def test_another_op_and_a_longer_run(tmp_path):
    x = tf.ones([2])
    other = _diff(tmp_path / "other", lambda op: op(x), tf.abs, tf.square)
    assert other["first"]["message"] == "the runs part at Abs, where B ran Square"
    longer = _diff(tmp_path / "longer", lambda n: [tf.abs(x) for _ in range(n)], 2, 3)
    assert longer["first"]["message"] == "the runs part at Abs, which only B ran"


def test_a_difference_inside_a_pipeline(tmp_path):
    def program(scale):
        def change(x):
            return tf.cumsum(tf.sqrt(x) + scale)  # changed

        list(tf.data.Dataset.from_tensor_slices(tf.reshape(tf.range(8.0), [4, 2])).map(change, 2))

    assert _place(_diff(tmp_path, program, 1.0, 2.0))[:2] == ("AddV2", "changed")


def test_both_must_be_full(tmp_path):
    dbg.watch(out=tmp_path).stop()
    assert "was not recorded in full" in refusal("diff", tmp_path, tmp_path)
