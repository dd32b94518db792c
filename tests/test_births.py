"""Where a bad value is blamed. The comment on a line is how a test knows it."""

import sys
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
from commands import blamed, errors, run, script

import tfnative_dbg as dbg

ZERO_AND_ONE = np.array([0, 1], "float32")


def entropy(p):
    logs = tf.math.log(p)  # log
    scaled = logs * 2.0 + 1.0
    return -tf.reduce_sum(p * scaled)  # product


@pytest.mark.parametrize("level", ["check", "full"])
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_the_birth_and_its_path(wrap, level):
    function = wrap(entropy)
    with dbg.watch(level) as watch:
        for p in (0.5, 0.5, 0.0, 0.0):
            function(tf.constant([p, 1.0]))
    [finding] = watch.findings()
    assert (*blamed(watch), finding.count) == ("Log", "log", 2)
    assert (finding.python.file, finding.python.function) == (__file__, "entropy")
    assert finding.step == (3 if wrap is tf.function else None)
    assert finding.kernel["file"] == "cwise_op_log.cc"
    assert [finding.inputs[0]["health"]["zero"], finding.outputs[0]["health"]["neg_inf"]] == [1, 1]
    path = [(hop["op"], hop["value"]) for hop in finding.path]
    assert path == [("Log", "inf"), ("Mul", "inf"), ("AddV2", "inf"), ("Mul", "nan")]
    assert finding.path[-1]["python"].text.endswith("# product")


def test_an_eager_op_that_takes_tensorflows_slow_path():
    with dbg.watch() as watch:
        tf.raw_ops.AddN(inputs=[np.float32([3e38]), [3e38]])  # slow
    assert blamed(watch) == ("AddN", "slow")


def test_a_function_that_ran_before_the_watch():
    function = tf.function(entropy)
    outer = tf.function(lambda p: function(p) + 1.0)
    outer(tf.ones([2]))
    with dbg.watch() as watch:
        outer(ZERO_AND_ONE)
    assert blamed(watch) == ("Log", "log")


def test_an_input_that_the_kernel_overwrote():
    @tf.function
    def grow(x):
        return tf.cumsum(x) * 1e30  # grow

    with dbg.watch() as watch:
        for value in (1.0, 1e20):
            grow(tf.fill([3], value))
    assert blamed(watch) == ("Mul", "grow")
    assert errors(watch)[0].inputs[0]["health"]["max"] == pytest.approx(3e20)


def test_a_large_infinity_is_followed_through_kernels_that_work_in_place():
    function = tf.function(lambda p: entropy(tf.cumsum(p)))
    with dbg.watch() as watch:
        function(tf.ones([2_000_000]))
        function(tf.zeros([2_000_000]))
    [finding] = watch.findings()
    assert (finding.op, finding.path[-1]["value"]) == ("Log", "nan")


def test_loops_and_branches():
    @tf.function
    def count_down(x):
        total = 0.0
        for _ in tf.range(10):
            x -= 1.0
            if x < 100.0:
                total += 1.0 / x  # divide
        return total

    @tf.function
    def mapped(rows):
        return tf.map_fn(entropy, rows)

    with dbg.watch() as watch:
        count_down(tf.constant(4.0))
    with dbg.watch() as lists:
        mapped(tf.constant([[0.5], [0.5], [0.0]]))
    assert (*blamed(watch), errors(watch)[0].iteration) == ("RealDiv", "divide", 3)
    assert (*blamed(lists), len(lists.findings())) == ("Log", "log", 1)


def test_fit_blames_the_users_layer_and_survives_the_flood():
    class Root(keras.layers.Layer):
        def call(self, x):
            return tf.sqrt(x)  # root

    model = keras.Sequential(
        [keras.Input([2]), keras.layers.Dense(8), Root(), keras.layers.Dense(1)]
    )
    model.compile("adam", "mse", jit_compile=False)
    x = np.random.default_rng(0).normal(size=[256, 2])
    with dbg.watch(max_mb=2) as watch:
        model.fit(x, x[:, 0], batch_size=2, verbose=0)
    [finding] = watch.findings()
    assert (*blamed(watch), finding.step) == ("Sqrt", "root", 1)
    assert any("older tensor records" in spot for spot in watch.not_inspected())


def test_the_line_of_an_eager_op_deep_inside_keras():
    model = keras.layers.Lambda(keras.ops.log)
    for _ in range(6):
        model = keras.Sequential([keras.Input([2]), model])
    with dbg.watch() as watch:
        model(tf.ones([1, 2]))
        model(tf.zeros([1, 2]))  # deep
    assert blamed(watch) == ("Log", "deep")


@pytest.mark.parametrize("parallel", [None, 2])
def test_a_pipeline_made_before_the_watch(parallel):
    def harmless(x):
        return tf.math.log(x + 1.0)

    def harmful(x):
        return tf.math.log(x - 1.0)  # harmful

    data = tf.data.Dataset.from_tensor_slices([5.0, 0.0])
    data = data.map(harmless, parallel).map(harmful, parallel).batch(2).map(tf.square).prefetch(1)
    with dbg.watch() as watch:
        tf.function(lambda batches: next(batches) * 2.0)(iter(data))
    assert (*blamed(watch), len(watch.findings())) == ("Log", "harmful", 1)


def test_another_thread_and_a_session():
    with dbg.watch() as threaded:
        thread = threading.Thread(target=entropy, args=[tf.zeros([1])])
        thread.start()
        thread.join()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tf.compat.v1.placeholder(tf.float32)
        session.run(fed + 1.0, {fed: 1.0})
        with dbg.watch() as ran:
            session.run(fed + 2.0, {fed: 1.0})
            session.run(entropy(fed), {fed: ZERO_AND_ONE})
    assert blamed(threaded) == blamed(ran) == ("Log", "log")
    assert (errors(ran)[0].function, errors(ran)[0].step) == ("Session.run", 2)


def test_saved_models_from_another_process(tmp_path):
    text = """
        import sys, tensorflow as tf
        model = tf.Module()
        @tf.function(input_signature=[tf.TensorSpec([2])])
        def serve(x):
            return tf.math.log(x)  # saved
        model.serve = serve
        for debug in (True, False):
            options = tf.saved_model.SaveOptions(save_debug_info=debug)
            tf.saved_model.save(model, f"{sys.argv[1]}/{debug}", serve, options)
    """
    run(sys.executable, script(tmp_path, text, "säve it.py"), tmp_path)
    for folder, comment in (("True", "saved"), ("False", None)):
        for call in (lambda model: model.serve, lambda model: model.signatures["serving_default"]):
            with dbg.watch() as watch:
                call(tf.saved_model.load(tmp_path / folder))(tf.zeros([2]))
            assert blamed(watch) == ("Log", comment)


def test_fused_and_chained_ops():
    @tf.function
    def dense(x, w, b):
        product = tf.matmul(x, w)  # product
        return tf.nn.relu(tf.nn.bias_add(product, b))

    @tf.function
    def chain(x):
        x = tf.exp(x)  # exp
        x = tf.math.log(x)  # log
        return tf.abs(x)

    with dbg.watch() as fused:
        dense(tf.fill([2, 2], 1e30), tf.fill([2, 2], 1e30), tf.ones([2]))
    assert (*blamed(fused), errors(fused)[0].ran_as) == (
        "MatMul",
        "product",
        "_MklNativeFusedMatMul",
    )
    for value, expected in ((1e3, ("Exp", "exp")), (-1e3, ("Log", "log"))):
        with dbg.watch() as chained:
            chain(tf.constant([1.0, value, 2.0]))
        assert (blamed(chained), errors(chained)[0].ran_as) == (expected, "_UnaryOpsComposition")


@pytest.mark.parametrize("finish", [lambda x, c: x + c, lambda x, c: c], ids=["used", "returned"])
def test_folded_constants(finish):
    @tf.function
    def function(x):
        small = tf.exp(tf.constant(-1e3))
        logs = tf.math.log(small)  # folded
        return finish(x, tf.sqrt(-logs) * 2.0)

    with dbg.watch() as watch:
        function(tf.ones([2]))
    assert blamed(watch) == ("Log", "folded")
    assert errors(watch)[0].inputs[0]["health"]["zero"] == 1
    assert "Log" not in watch.calls()["op"]


def test_a_division_by_a_constant_zero():
    with dbg.watch() as watch:
        tf.function(lambda x: x / 0.0)(tf.ones([2]))  # by zero
    assert blamed(watch) == ("RealDiv", "by zero")


@pytest.mark.parametrize(("dtype", "large"), [(tf.float16, 300.0), (tf.bfloat16, 1e30)])
def test_half_precision(dtype, large):
    with dbg.watch() as watch:
        tf.function(lambda x: tf.square(x) - x * 2)(tf.constant([large], dtype))  # square
    assert (*blamed(watch), errors(watch)[0].outputs[0]["dtype"]) == (
        "Square",
        "square",
        dtype.name,
    )


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_an_optimiser_kernel_is_blamed_itself(wrap):
    weight, m, v = (tf.Variable([1.0, 0.0]) for _ in range(3))
    table = tf.Variable(tf.fill([1000, 2], 3e38))
    rates = {"beta1_power": 0.5, "beta2_power": 0.5, "lr": 0.1, "beta1": 0.9, "beta2": 0.9}

    @wrap
    def adam(grad):
        slots = {"var": weight.handle, "m": m.handle, "v": v.handle}
        tf.raw_ops.ResourceApplyAdam(**slots, **rates, epsilon=0.0, grad=grad)  # adam

    with dbg.watch() as dense:
        for _ in range(3):
            adam(tf.zeros([2]))
            weight * 2.0
    with dbg.watch() as sparse:
        wrap(lambda: table.scatter_add(tf.IndexedSlices([[3e38, 0.0]], [7])))()  # rows
    [finding] = dense.findings()
    assert (*blamed(dense), finding.count) == ("ResourceApplyAdam", "adam", 1)
    assert [(out["name"], out["health"]["nan"]) for out in finding.outputs] == [("var", 1)]
    assert finding.inputs[0]["health"]["nan"] == 0
    assert blamed(sparse) == ("ResourceScatterAdd", "rows")


def test_bad_data_is_called_that():
    data = np.array([1.0, np.nan, 2.0], "float32")
    double = tf.function(lambda features: features * 2.0)
    poisoned = tf.Variable(data)
    for action, cause in (
        (lambda: double(data), "fed"),
        (lambda: tf.constant(data) * 2.0, "fed"),
        (lambda: [x * 2.0 for x in tf.data.Dataset.from_tensor_slices(data).batch(3)], "fed"),
        (lambda: list(tf.data.Dataset.from_tensor_slices(data).map(double)), "fed"),
        (lambda: tf.strings.to_number(["nan"]) * 2.0, "fed"),
        (lambda: poisoned * 2.0, "variable"),
        (tf.function(lambda: poisoned * 2.0), "variable"),
    ):
        with dbg.watch() as watch:
            action()
        [finding] = errors(watch)
        assert (finding.cause, "born" in finding.message) == (cause, False)
        assert finding.python.file == __file__


def test_a_supplied_infinity_is_blamed_where_it_yields_a_nan():
    @tf.function
    def attend(scores, keep):
        masked = tf.where(keep, scores, -np.inf)  # mask
        return tf.nn.softmax(masked)  # softmax

    with dbg.watch() as watch:
        attend(tf.ones([1, 2]), tf.constant([[True, False]]))
        assert len(watch.findings()) == 0
        attend(tf.ones([1, 2]), tf.constant([[False, False]]))
    [finding] = watch.findings()
    assert (*blamed(watch), finding.step) == ("Softmax", "softmax", 2)
    assert "an infinity that the program supplied" in finding.message
    assert finding.path[0]["python"].text.endswith("# mask")


def distance(x):
    other = tf.sqrt(x + 1.0)
    root = tf.sqrt(x)  # root
    return tf.reduce_sum(root + other + tf.sqrt(x + 2.0))


def _with_tape(forward):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward(x)
        return tape.gradient(y, x)

    return gradient


def _in_a_loop(x):
    body = lambda i, total: (i + 1, total + distance(x))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 2, body, (0, 0.0))[1]


@pytest.mark.parametrize("traced_before", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: _with_tape(distance),
        lambda: _with_tape(tf.function(distance)),
        lambda: tf.function(_with_tape(distance)),
        lambda: tf.function(_with_tape(tf.function(distance))),
        lambda: tf.function(_with_tape(_in_a_loop)),
        lambda: tf.function(lambda x: tf.gradients(distance(x), x)),
    ],
    ids=["eager", "eager-of-function", "graph", "nested", "loop", "tf.gradients"],
)
def test_a_gradient_points_at_the_forward_line(make, traced_before):
    gradient = make()
    if traced_before:
        gradient(tf.ones([2]))
    with dbg.watch() as watch:
        gradient(tf.zeros([2]))
    assert (*blamed(watch), errors(watch)[0].gradient_of) == ("SqrtGrad", "root", "Sqrt")


def test_xla_keeps_compiling_unless_asked():
    compiled = tf.function(entropy, jit_compile=True)
    with dbg.watch(rerun=False) as boundary:
        compiled(ZERO_AND_ONE)  # call
    with dbg.watch(xla=False) as inside:
        compiled(ZERO_AND_ONE)
    with dbg.watch(rerun=False) as after:
        compiled(ZERO_AND_ONE)
    for watch in (boundary, after):
        assert "XLA cluster, whose inside was not seen" in errors(watch)[0].message
    assert blamed(boundary)[1] == "call"
    assert (blamed(inside), inside.not_inspected()) == (("Log", "log"), [])


def test_xla_writes_a_variable():
    weight = tf.Variable([0.0])
    with dbg.watch(rerun=False) as watch:
        tf.function(lambda: [weight.assign(1.0 / weight), None][1], jit_compile=True)()
    assert errors(watch)[0].outputs[0]["health"]["pos_inf"] == 1


def _in_keras(x):
    keras.Sequential([keras.layers.Lambda(entropy, output_shape=())])(x)


def _in_a_session(x):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tf.compat.v1.placeholder(tf.float32)
        session.run(entropy(fed), {fed: x})


@pytest.mark.parametrize(
    "action",
    [
        entropy,
        tf.function(entropy),
        lambda x: list(tf.data.Dataset.from_tensors(x).map(entropy).prefetch(1)),
        _in_keras,
        _in_a_session,
    ],
)
def test_stop_on_nan(action):
    reached = []
    with (
        pytest.raises(dbg.NonFiniteError, match="born in Log") as raised,
        dbg.watch(stop_on_nan=True),
    ):
        action(np.ones([1, 2], "float32"))
        reached.append("healthy")
        action(np.zeros([1, 2], "float32"))
        reached.append("after")
    assert reached == ["healthy"]
    assert raised.value.finding["python"].text.endswith("# log")


def test_history_shows_a_value_growing():
    weight = tf.Variable([1e10])
    grow = tf.function(lambda: weight.assign(tf.multiply(weight, 1e8, name="grown")))
    with dbg.watch("full") as watch:
        for _ in range(4):
            grow()
    history = watch.history("grown:0")
    assert list(history["step"]) == [1, 2, 3, 4]
    assert list(history["max"][:3]) == pytest.approx([1e18, 1e26, 1e34])
    assert list(history["pos_inf"]) == [0, 0, 0, 1]
    assert len(watch.history(f"test_births.py:{history[0].python.line}")) > 4
    with pytest.raises(dbg.Error, match="no node, op or line matches"):
        watch.history("shrunk")
