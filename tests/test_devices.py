"""Tensors in device memory, on the test device and on XLA's own."""

import os
import runpy
import threading

import far
import numpy as np
import pytest
import tensorflow as tf
from commands import ROOT, blamed, crashed, errors, line_of, tfndbg
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

import tfnative_dbg as dbg
from tfnative_dbg.recording.names import short_device

pytestmark = pytest.mark.fresh
levels = pytest.mark.parametrize("level", ["check", "full"])
# Large enough to be checked by kernels.
VALUES = np.arange(1000, dtype="float32")


def use(device):
    if device == "XLA_CPU":
        pywrap_tfe.TF_EnableXlaDevices()
    else:
        if device == "FAR without IsFinite":
            os.environ["FAR_NO_IS_FINITE"] = "1"
        far.load()
    return f"/device:{device.split()[0]}:0"


def on(device, function, *arguments):
    with tf.device(device):
        return function(*arguments)


def born():
    return on("FAR:0", lambda: tf.math.log(tf.constant(VALUES)))  # born


def masked(x):
    return tf.maximum(x, 0.0)


@pytest.mark.parametrize("graph", [False, True])
def test_health_is_that_on_the_cpu(graph):
    def compute(x):
        # Log1p is an async kernel, and Shape has its output in host memory.
        y = tf.math.log1p(tf.sqrt(x) * x)
        return tf.reduce_sum(y[1:], axis=0), tf.raw_ops.Shape(input=y)

    far.load()
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    seen = {}
    for device in ("CPU:0", "FAR:1"):
        with dbg.watch("full", ops=["Sqrt", "Mul", "Log1p", "Sum", "Shape"]) as watch:
            on(device, tf.function(compute) if graph else compute, tf.constant(VALUES))
        assert all(row.device.endswith(device) for row in watch.health())
        seen[device] = {row.op: (row.count, row.zero, row.max, row.mean) for row in watch.health()}
    assert len(seen["CPU:0"]) == 5
    assert seen["FAR:1"] == {op: pytest.approx(row, 1e-5) for op, row in seen["CPU:0"].items()}


@pytest.mark.parametrize(
    ("device", "level"),
    [
        *((device, "check") for device in ("FAR", "FAR without IsFinite", "XLA_CPU")),
        *((device, "full") for device in ("FAR", "XLA_CPU")),
    ],
)
def test_an_eager_birth(device, level):
    with tf.device(name := use(device)), dbg.watch(level) as watch:
        x = tf.sqrt(tf.constant(VALUES))
        y = tf.math.log(x)  # log
        # Ops after it reuse the memory, and clearing the caches deletes the kernels.
        x = y = (y - y) * 2.0  # sub
        tf.random.set_seed(0)
    [finding] = watch.findings()
    assert (blamed(watch), finding.cause) == (("Log", "log"), "computed")
    assert finding.message == "NaN born in Log" and finding.device.endswith(name)
    assert [hop["op"] for hop in finding.path] == ["Log", "Sub"]
    [given], [made] = finding.inputs, finding.outputs
    assert (given["health"]["zero"], made["health"]["neg_inf"]) == (1, 1)
    assert finding.saved["missing"] == []
    assert not watch.not_inspected()


def test_a_saved_birth_replays_without_the_device(tmp_path):
    far.load()
    with dbg.watch(out=tmp_path):
        tf.math.log(tf.constant([1.0, 0.0]))
    assert "-inf" in tfndbg("replay", tmp_path).stdout


@pytest.mark.parametrize(("device", "most_bytes"), [("FAR", 50), ("FAR without IsFinite", 200_000)])
def test_eager_ops_share_one_wait(device, most_bytes):
    use(device)
    x = tf.constant(VALUES)
    with far.counted() as counts, dbg.watch() as watch:
        for _ in range(50):
            x = tf.tanh(x)
    assert (counts.waits, counts.bytes_to_host) == (1, most_bytes)
    assert len(watch.findings()) == 0 and not watch.not_inspected()


def test_held_tensors_have_a_limit():
    far.load()
    x = tf.constant(np.zeros(4 << 20, "float32"))
    with dbg.watch(), far.counted() as counts:
        for _ in range(6):
            x = -x
    assert counts.waits == 2


def test_a_filtered_function_is_not_read_at_check():
    far.load()
    function, x = tf.function(lambda x: tf.tanh(tf.sqrt(x))), tf.constant(VALUES)
    with dbg.watch(ops=["Sqrt", "Tanh"]) as watch, far.counted() as counts:
        function(x)
    assert counts.bytes_to_host < VALUES.nbytes
    assert "tensors in accelerator memory, from Sqrt, Tanh" in watch.not_inspected()


@levels
def test_the_eager_rule(level):
    far.load()
    notes = {
        "masked": lambda x: masked(x * 2.0).numpy(),
        "on the CPU": lambda x: on("CPU:0", masked, x).numpy(),
        "on the other device": lambda x: on("FAR:1", masked, x).numpy(),
        "a copy": lambda x: on("CPU:0", masked, on("CPU:0", tf.identity, x)),
        "there and back": lambda x: masked(on("CPU:0", tf.add, x, x)),
        "in a function": tf.function(masked),
    }
    faults = {
        "unused": lambda x: None,
        "read": lambda x: (masked(x), x.numpy()),
        "a copy is read": lambda x: (masked(x), on("FAR:1", tf.identity, x).numpy()),
        "a copy is unused": lambda x: on("CPU:0", tf.identity, x),
        "computed on the CPU": lambda x: (x.numpy(), on("CPU:0", tf.add, x, x)),
        "a variable": lambda x: (masked(x), masked(tf.Variable(x))),
        "a result": lambda x: masked(tf.function(lambda y: y * 2.0)(x)),
    }
    found = {}
    for name, action in (notes | faults).items():
        with dbg.watch(level) as watch:
            action(born())
        found[name] = [(each.severity, each.op, each.cause) for each in watch.findings()]
    assert found == {
        name: [("note" if name in notes else "error", "Log", "computed")] for name in found
    }


@levels
def test_a_flow_crosses_devices_in_a_graph(level):
    @tf.function
    def hops(x):
        x = on("CPU:0", lambda: tf.math.log(x))  # log
        x = on("FAR:0", tf.square, x)
        x = on("FAR:1", tf.negative, x)
        return on("CPU:0", tf.sin, x)

    far.load()
    with dbg.watch(level) as watch:
        hops(tf.constant(VALUES))
    [finding] = watch.findings()
    assert blamed(watch) == ("Log", "log")
    assert [hop["op"] for hop in finding.path] == ["Log", "Square", "Neg", "Sin"]


@levels
def test_an_eager_gradient_and_an_update(level):
    far.load()
    weights, large = tf.Variable(VALUES), tf.Variable(VALUES + 3e38)
    with dbg.watch(level) as watch:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sqrt(weights))  # sqrt
        tape.gradient(loss, weights)
        large.assign_sub(VALUES)
        large.assign_add(VALUES + 3e38)  # update
        large.assign_sub(VALUES)
    gradient, update = errors(watch)
    assert (blamed(watch), gradient.gradient_of) == (("SqrtGrad", "sqrt"), "Sqrt")
    assert (update.op, update.python.text[-6:]) == ("AssignAddVariableOp", "update")
    assert update.inputs[0]["health"]["positive"] == 1000


@levels
def test_bad_data_from_the_host_is_still_bad_data(level):
    far.load()
    data = np.where(VALUES == 7, np.nan, VALUES)
    for function in (tf.square, tf.function(tf.square)):
        for given in (data, on("CPU:0", tf.constant, data)):
            with dbg.watch(level) as watch:
                function(tf.convert_to_tensor(given))
            assert [each.cause for each in errors(watch)] == ["fed"]


def test_a_value_from_an_unread_device_is_not_bad_data():
    far.load()
    roots = tf.function(lambda x: tf.sqrt(-x))

    def in_a_variable(x):
        variable = tf.Variable(VALUES)
        tf.function(lambda: variable.assign(roots(x)))()
        return variable * 2.0

    for action in (
        lambda x: tf.square(roots(x)),
        lambda x: on("CPU:0", tf.square, roots(x)),
        lambda x: on("CPU:0", tf.square, on("CPU:0", tf.identity, roots(x))),
        tf.function(lambda x: on("CPU:0", tf.sin, on("FAR:0", roots, x))),
        in_a_variable,
    ):
        with dbg.watch(rerun=False) as watch:
            action(tf.constant(VALUES))
        [finding] = [each for each in errors(watch) if each.cause != "computed"]
        assert finding.cause == "unseen"
        assert finding.message == "NaN that came from /FAR:0, where its birth was not seen"


def test_stop_on_nan_raises_at_the_op():
    far.load()
    variable = tf.Variable(VALUES)
    with dbg.watch(stop_on_nan=True), pytest.raises(dbg.NonFiniteError, match="born in Log"):
        variable.assign(born())


def test_stepping_shows_values():
    far.load()
    # Log overwrites the output of Sqrt.
    function, x = tf.function(lambda x: tf.math.log(tf.sqrt(x))), tf.constant(VALUES)
    with dbg.serve(pause=True) as server, dbg.watch("check", stream=server.address):
        (job := threading.Thread(target=function, args=[x])).start()
        worker = server.wait_for_worker(60)
        try:
            stop = worker.continue_until("inf", timeout=60)
            assert stop.op == "Log"
            assert stop.inputs[0].value().tolist() == np.sqrt(VALUES).tolist()
            assert stop.outputs[0].value()[:2].tolist() == [-np.inf, 0]
        finally:
            worker.resume()
            job.join()


@levels
def test_variables_and_integers_of_an_xla_device(level):
    with tf.device(use("XLA_CPU")), dbg.watch(level) as watch:
        variable = tf.Variable(VALUES + 3e38)
        total = tf.function(lambda n: tf.reduce_sum(n * tf.shape(variable)))(tf.range(3))
        variable.assign_add(VALUES + 3e38)  # update
    assert int(total) == 3000
    assert blamed(watch) == ("AssignAddVariableOp", "update")


def test_the_classifier_at_full():
    script = ROOT / "examples/digits.py"
    far.load()
    plain = runpy.run_path(script)["steps"]
    with dbg.watch("full") as watch:
        watched = runpy.run_path(script)["steps"]
    assert np.array(watched).tobytes() == np.array(plain).tobytes()
    first = errors(watch)[0]
    assert (first.op, first.python.line) == ("Log", line_of(script, "tf.math.log"))
    assert first.device.endswith("FAR:0") and first.inputs[0]["health"]["zero"] > 0
    assert {each.cause for each in errors(watch)} == {"computed"}
    assert len(watch.history("MatMul")) >= 60


@levels
def test_a_copy_that_fails_does_not_harm_the_job(level):
    state = far.load()
    state.fail_copies_to_host = True
    with dbg.watch(level) as watch:
        roots = tf.sqrt(tf.constant([4.0]))
    state.fail_copies_to_host = False
    assert roots.numpy() == 2
    assert any("accelerator memory" in each and "Sqrt" in each for each in watch.not_inspected())


def test_checks_that_were_never_settled_are_a_blind_spot(tmp_path):
    if (child := os.fork()) == 0:
        far.load()
        dbg.watch(out=tmp_path)
        born()
        os._exit(0)
    os.waitpid(child, 0)
    said = "the last 1 eager ops on a device, whose checks had not come back"
    assert said in dbg.open(tmp_path).not_inspected()


def test_checks_are_settled_before_their_context_goes():
    far.load()
    with dbg.watch() as watch:
        born()
        context._reset_context()
    assert blamed(watch) == ("Log", "born")


def test_a_dying_process_does_not_touch_the_device(tmp_path):
    def crash():
        # TensorFlow's fallback kernel for this dtype reads the device's memory from the host.
        tf.Variable(VALUES.astype(float)).assign_add(VALUES.astype(float))

    far.load()
    signal, [finding] = crashed(crash, tmp_path)
    assert (signal, finding.op) == (11, "AssignAddVariableOp")
    assert finding.inputs[1]["not_inspected"] == "accelerator memory"


def test_placements_and_copies():
    def split(x):
        x = on("FAR:1", tf.sqrt, x)
        return on("FAR:0", lambda: tf.math.erf(x))  # fallback

    far.load()
    x = tf.constant(VALUES)
    for function in (split, tf.function(split)):
        with dbg.watch("record") as watch, far.counted() as counts:
            function(x)
        rows = watch.placements()
        ran = {row.op: short_device(row.device) for row in rows}
        assert (ran["Sqrt"], ran["Erf"]) == ("/FAR:1", "/CPU:0")
        copies = {
            (short_device(row.copied_from), short_device(row.device), row.bytes)
            for row in rows
            if row.copied_from
        }
        assert {("/FAR:0", "/FAR:1", 4000), ("/FAR:1", "/CPU:0", 4000)} <= copies
        assert counts.bytes_to_host == 4000
        [finding] = watch.findings()
        assert finding.message.startswith("Erf asked for /FAR:0 and ran on /CPU:0")


def test_doctor_plants_a_nan_on_each_device():
    shown = tfndbg("doctor", **far.environment()).stdout
    assert "/FAR:0: found a planted NaN" in shown and "/FAR:1: found a planted NaN" in shown
