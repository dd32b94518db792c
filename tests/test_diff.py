"""Where two recordings part."""

import json
import sys

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, as_printed, line_of, next_line, refusal, run, script, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.findings.diff.divergence import compare
from tfnative_dbg.findings.diff.tolerance import Tolerance
from tfnative_dbg.recording.folder import Folder

CASE = DATA / "cases/wrong_two_runs.py"
ROUNDING = Tolerance(1e-4, 1e-6)
_RECORD = """
    import runpy, sys
    import tfnative_dbg as dbg

    case, prefix, *variants = sys.argv[1:]
    for variant in variants:
        sys.argv[1:] = variant.split("+")
        with dbg.watch("full", out=prefix + variant, hash=True):
            runpy.run_path(case)
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two processes record them all, so Keras's automatic names differ from one to the next."""
    folder = tmp_path_factory.mktemp("runs")
    record = sys.executable, script(folder, _RECORD), CASE
    run(*record, f"{folder}/", "plain", "bug", "lr", "layer", "idle", "amp", "amp+bug", "jit")
    run(*record, f"{folder}/eigen-", "plain", TF_ENABLE_ONEDNN_OPTS=0)
    return folder


def _compare(folder, a="a", b="b", tolerance=None):
    return compare(Folder(folder / a), Folder(folder / b), tolerance or Tolerance())


def _diff(folder, program, *inputs, tolerance=None, **options):
    for name, given in zip("ab", inputs, strict=True):
        with dbg.watch("full", out=folder / name, **options):
            program(given)
    return _compare(folder, tolerance=tolerance)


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


@pytest.mark.parametrize("tolerance", [None, ROUNDING], ids=["exact", "tolerant"])
@pytest.mark.parametrize("reference", ["plain", "eigen-plain", "idle"])
@pytest.mark.parametrize(
    ("variant", "op", "layer"),
    [("bug", "AddV2", "bn2"), ("lr", "ReadVariableOp", "sgd"), ("layer", "Mul", "rescaling")],
)
def test_a_changed_model(runs, variant, op, layer, reference, tolerance):
    first = _compare(runs, reference, variant, tolerance)["first"]
    # Whether oneDNN's forward pass rounds as Eigen's does depends on the processor.
    if reference == "eigen-plain" and not tolerance and "may be rounding" in first["message"]:
        assert first["next"].startswith("tfndbg diff --rtol 0.0001 --atol 1e-06 ")
        return
    assert (first["op"], first["step"]) == (op, 1)
    assert first["layer"]["name"].startswith(layer)
    assert first["layer"]["python"].line == line_of(CASE, f"# {variant}")
    if variant != "layer":
        error = {"bug": 0.499, "lr": 0.09}[variant]
        assert first["difference"]["absolute"] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("variant", ["eigen-plain", "amp"])
def test_rounding_is_measured_and_the_next_command_looks_past_it(runs, variant):
    shown = tfndbg("diff", "plain", variant, cwd=runs, status=1).stdout
    assert "that may be rounding" in shown and "relative error" in shown
    verdict = as_printed(next_line(shown), runs).splitlines()[-1]
    assert verdict.startswith("partial: no difference in ")
    assert int(verdict.split()[4]) > 0.95 * _compare(runs, "plain", "plain")["compared"]


def test_mixed_precision_pairs_every_tensor_and_hides_no_bug(runs):
    half = Tolerance(0.1, 0.001)
    spots = _compare(runs, "plain", "amp", half)["not_compared"]
    unpaired = {op for s in spots if "only" in s for op in s.partition(", from ")[2].split(", ")}
    # On a processor without 16-bit instructions, oneDNN fuses these only in the float32 run.
    fused = {"Conv2D", "MatMul", "BiasAddGrad", "Conv2DBackpropFilterWithBias"}
    assert unpaired - fused == {"Cast"}
    first = _compare(runs, "plain", "amp+bug", half)["first"]
    assert (first["op"], first["layer"]["name"]) == ("AddV2", "bn2")


def test_a_layer_that_only_shifts_names(runs):
    for pair in (("plain", "idle"), ("idle", "plain")):
        result = _compare(runs, *pair)
        assert result["first"]["message"].endswith(" ran") and not result["different"]
        assert result["compared"] == _compare(runs, "plain", "plain")["compared"]
        assert _compare(runs, *pair, ROUNDING)["outcome"] == "partial"


def test_against_xla_results_are_compared(runs):
    result = _compare(runs, "plain", "jit", ROUNDING)
    assert result["outcome"] == "partial"
    assert any("variables that XLA wrote" in spot for spot in result["not_compared"])
    for variant, step in (("bug", 1), ("lr", 2)):
        first = _compare(runs, "jit", variant, ROUNDING)["first"]
        assert first["message"] == "the runs part at result 0 of one_step_on_data"
        assert first["step"] == step and first["difference"]["relative"] > 1e-3


@pytest.mark.parametrize("compiled", [(False, True), (True, True)])
def test_a_step_of_which_nothing_is_seen_is_not_the_same(compiled, tmp_path):
    def program(options):
        jit, factor = options
        weight = tf.Variable(tf.cumsum(tf.ones([2])))

        @tf.function(jit_compile=jit, autograph=False)
        def update():
            weight.assign(weight * factor)

        update()

    result = _diff(tmp_path, program, *zip(compiled, (2.0, 3.0), strict=True))
    assert result["outcome"] == "unknown" and result["compared"]
    assert "anything that update computed" in result["not_compared"]
    shown = tfndbg("diff", tmp_path / "a", tmp_path / "b", status=2).stdout
    assert "unknown: " in shown and "same" not in shown


def test_other_graphs_are_compared_by_results_and_variables(tmp_path):
    x = tf.constant([[1.0, 2.0, 4.0]])

    def program(options):
        by_hand, start, swap = options
        scale = tf.Variable(start, name="scale")

        def fused(x):
            return tf.nn.softmax(x * scale), tf.cumsum(x)

        def written_out(x):
            powers = tf.exp(x) ** scale
            results = powers / tf.reduce_sum(powers), tf.cumsum(x)
            return results[::-1] if swap else results

        tf.function(written_out if by_hand else fused, autograph=False)(x)

    def against(name, *options):
        return _diff(tmp_path / name, program, (False, 2.0, False), options, tolerance=ROUNDING)

    assert against("equal", True, 2.0, False)["outcome"] == "partial"
    assert against("variable", True, 3.0, False)["first"]["message"].endswith("it reads scale")
    assert against("swapped", True, 2.0, True)["outcome"] == "different"


def test_inserted_and_replaced_ops_in_a_graph(tmp_path):
    def program(change):
        @tf.function(autograph=False)
        def step(x):
            if change == "idle":
                x = x * tf.sign(x) + tf.zeros_like(x) * x
            y = tf.cumsum(x * 2.0)
            if change == "inserted":
                y = y * 3.0  # inserted
            y = (tf.sin if change == "replaced" else tf.cos)(y)  # replaced
            return tf.cumsum(y * 5.0)

        step(tf.constant([1.0, 2.0]))

    exact = _diff(tmp_path / "idle", program, None, "idle")
    assert exact["first"]["message"].endswith("which only B ran") and not exact["different"]
    assert _compare(tmp_path / "idle", tolerance=ROUNDING)["outcome"] == "partial"
    assert _place(_diff(tmp_path / "in", program, "inserted", None)) == ("Mul", "inserted", 1)
    replaced = _diff(tmp_path / "replaced", program, None, "replaced")
    assert replaced["first"]["message"] == "the runs part at Cos, where B ran Sin"


def test_what_grappler_fuses_or_reorders_is_not_a_difference(tmp_path):
    x, weights = tf.reshape(tf.range(1.0, 7.0), [2, 3]), tf.ones([3, 4])

    def program(disabled):
        @tf.function(autograph=False)
        def step(x, weights, a, b):
            y = tf.nn.relu(tf.nn.bias_add(x @ weights, tf.range(4.0)))
            chain = tf.tanh(tf.sin(tf.cos(y)))
            return chain, y * a * b, x / tf.sqrt(x + a), tf.reduce_max(tf.sqrt(y), axis=0)

        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": disabled})
        try:
            step(x, weights, tf.constant(2.0), tf.constant(3.0))
        finally:
            tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})

    result = _diff(tmp_path, program, False, True, tolerance=ROUNDING)
    assert (result["first"], result["outcome"]) == (None, "partial")
    assert result["compared"] >= 10


def test_eager_code_with_extra_ops(tmp_path):
    def program(change):
        x = tf.constant([1.0, 2.0])
        for step in range(20):
            if change:
                x = tf.identity(tf.cast(tf.cast(x, tf.float64), tf.float32))
            for _ in range(1 + (change in ("logs", "bug") and step % 3 == 0)):
                tf.reduce_sum(x)
            if change == "inserted" and step == 7:
                x = x * 0.5  # inserted
            x = tf.sin(x * 1.5)
            x = tf.cumsum(x + float(change == "bug" and step == 11))  # bug

    casts = _diff(tmp_path / "casts", program, None, "casts")
    assert (casts["outcome"], casts["compared"]) == ("partial", 100)
    logs = _diff(tmp_path / "logs", program, None, "logs")
    assert (logs["first"]["message"], logs["different"]) == (
        "the runs part at Sum, which only B ran",
        0,
    )
    assert _place(_diff(tmp_path / "bug", program, "bug", None))[:2] == ("AddV2", "bug")
    assert _place(_diff(tmp_path / "in", program, None, "inserted"))[:2] == ("Mul", "inserted")


def test_sessions_whose_graphs_differ(tmp_path):
    def program(options):
        cast, shift = options
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = fed = tf.compat.v1.placeholder(tf.float32)
            if cast:
                x = tf.cast(tf.cast(x, tf.float64), tf.float32)
            y = tf.cumsum(x) + shift  # shifted
            session.run(tf.cast(y, tf.int32), {fed: [1.0, 2.0]})

    assert _diff(tmp_path / "cast", program, (False, 1.0), (True, 1.0))["outcome"] == "partial"
    assert _place(_diff(tmp_path, program, (False, 1.0), (True, 2.0))) == ("AddV2", "shifted", 1)


def test_a_damaged_recording_is_not_the_same(tmp_path):
    _diff(tmp_path, tf.cumsum, [1.0], [1.0])
    [ring] = (tmp_path / "b").rglob("events.bin")
    ring.write_bytes(ring.read_bytes()[:-1] + b"x")
    assert _compare(tmp_path)["outcome"] == "unknown"


def test_more_steps_or_more_iterations(tmp_path):
    def program(counts):
        steps, limit = counts

        @tf.function
        def step(x):
            while x < limit:
                x += 1.0

        for _ in range(steps):
            step(tf.constant(0.0))

    more = _diff(tmp_path / "steps", program, (2, 3.0), (3, 3.0), tolerance=ROUNDING)["first"]
    assert more["message"].endswith("which only B ran") and more["step"] == 3
    assert _diff(tmp_path / "loop", program, (1, 3.0), (1, 4.0))["first"]["op"] == "Less"


def _floats(*values, dtype="float32"):
    return np.array(values, dtype)


@pytest.mark.parametrize(
    ("a", "b", "exact", "tolerant"),
    [
        (_floats(1e-9, 0, -1, 1), _floats(-1e-9, 1e-9, -1, 1), "mean", None),
        (_floats(1, 2), _floats(1, 2.00001), "max", None),
        (_floats(1, 2), _floats(1, 2.001), "max", "max"),
        (_floats(0, 1, 1, 2), _floats(0, 0, 2, 2), "standard deviation", "standard deviation"),
        (_floats(1e-8), _floats(-1e-8), "mean", None),
        (_floats(1, 2), _floats(1, 2, dtype="float16"), "dtype", None),
        (_floats(1, 2), np.array([1, 2]), "dtype", "dtype"),
        (np.array([10**6]), np.array([10**6 + 1]), "mean", "mean"),
        (_floats(1, np.nan), _floats(1, np.inf), "count of nan", "count of nan"),
        (_floats(np.nan, np.nan), _floats(np.nan, np.nan), None, None),
        (_floats(1, np.nan), _floats(1.00001, np.nan), "mean", None),
        (_floats(-1e200, 1e200, dtype="d"), _floats(-1e200, 2e200, dtype="d"), "max", "max"),
        (_floats(1, 2), _floats([1, 2]), "shape", "shape"),
        (_floats(1, 2), _floats(2, 1), "hash", "hash"),
        (_floats(0.0, 0.0), _floats(-0.0, 0.0), "hash", None),
    ],
)
def test_what_a_tolerance_lets_pass(a, b, exact, tolerant, tmp_path):
    _diff(tmp_path, lambda x: tf.raw_ops.Snapshot(input=x), a, b, hash=True)
    for tolerance, figure in ((None, exact), (ROUNDING, tolerant)):
        first = _compare(tmp_path, tolerance=tolerance)["first"]
        assert (first and first["difference"]["of"]) == figure
        json.dumps(first, allow_nan=False)


def test_integers_and_hashes_that_follow_from_rounding(tmp_path):
    def program(error):
        @tf.function(autograph=False)
        def step(x):
            return tf.bitcast(x, tf.int32) + 1

        step(_floats(1, 2 + error))
        # A hash is no evidence of anything once the runs round differently.
        tf.raw_ops.Snapshot(input=_floats(0, 2, (1 + error) * 1e-20))

    assert _diff(tmp_path, program, 0, 1e-6, hash=True, tolerance=ROUNDING)["outcome"] == "same"


def test_strings_and_dropped_records_are_not_the_same(tmp_path):
    assert _diff(tmp_path / "text", tf.strings.upper, ["a"], ["b"])["outcome"] == "unknown"
    x = tf.ones([2])
    capped = _diff(tmp_path, lambda n: [tf.abs(x) for _ in range(n)], 6000, 6100, max_mb=1)
    assert (capped["outcome"], capped["compared"]) == ("unknown", 0)


def test_the_steps_that_the_size_cap_left_are_compared(tmp_path):
    def program(last):
        step = tf.function(lambda x: tf.add_n([tf.cumsum(x * n) for n in range(2, 30)]))
        for value in [*range(150), last]:
            step(tf.constant([value], tf.float32))

    result = _diff(tmp_path, program, 1, 2, max_mb=1)
    assert result["first"]["step"] == 151
    assert any("size cap" in spot for spot in result["not_compared"])


@pytest.mark.parametrize("words", ["--rtol -1e-3", "--atol nan", "--rtol inf"])
def test_a_bad_tolerance(words, tmp_path):
    message = refusal("diff", *words.split(), tmp_path, tmp_path)
    assert words.split()[0] in message and "finite number that is not negative" in message
