"""A finding names the layer, the batch, the example and the variables."""

import runpy
import sys
import traceback
import warnings

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, errors, line_of

import tfnative_dbg as dbg
from tfnative_dbg.environment.user_code import is_ours
from tfnative_dbg.report.findings import finding_text

CASES = DATA / "cases"


def first_error(action, **options):
    with dbg.watch(**options) as run:
        action()
    assert not [spot for spot in run.not_inspected() if "fault" in spot]
    return run, errors(run)[0]


def case(name):
    import keras

    # Layers are then named as in a new process.
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    script = CASES / f"{name}.py"
    try:
        run, finding = first_error(lambda: runpy.run_path(str(script), run_name="__main__"))
    finally:
        keras.config.set_floatx("float32")
        keras.backend.clear_session()
    return run, finding, line_of(script, "<- culprit")


def table(rows=40, columns=8, zero_at=None):
    values = np.random.default_rng(0).uniform(1, 2, (rows, columns))
    if zero_at is not None:
        values[zero_at] = 0
    return values, np.ones((rows, 1))


def normalising(keras, **options):
    """It makes a NaN of a row of zeros. Its layers are as wide as the tests' batches are long."""
    # A shuffle could put the zeros in row 0, and then no example is named.
    keras.utils.set_random_seed(0)
    stack = [
        keras.layers.Dense(8, use_bias=False),
        keras.layers.Lambda(lambda x: x / tf.reduce_sum(tf.abs(x), 1, keepdims=True), name="norm"),
        keras.layers.Dense(1),
    ]
    model = keras.Sequential([keras.Input((8,)), *stack])
    model.compile("sgd", "mse", **options)
    return model


def test_a_masked_review_is_named_by_its_layer_batch_and_element():
    run, finding, culprit = case("nan_keras_empty_sentence")
    assert finding_text(finding).startswith(
        "NaN born in RealDiv, in the layer global_average_pooling1d (training, epoch 1, batch 5)\n"
    )
    assert "example    row 5 of the batch: element 37 of the data" in finding_text(finding)
    assert finding.layer["python"].line == culprit
    assert finding.fit == {"phase": "train", "epoch": 1, "batch": 5}
    assert finding.outputs[0]["first_bad"] == [5, 0]
    assert finding.variables[:2] == ["sequential/dense/bias", "sequential/dense/kernel"]
    reviews, stars = run.batch(finding)
    assert (reviews[5], stars.shape) == (b"?!", (8,))


def test_a_missing_value_is_found_after_fit_has_shuffled():
    run, finding, culprit = case("nan_keras_missing_value")
    assert (finding.cause, finding.python.line) == ("fed", culprit)
    assert (finding.example["element"], finding.outputs[0]["first_bad"]) == (283, [283, 4])
    assert np.isnan(run.batch(finding)[0][finding.example["row"], 4])


def test_a_generator_is_blamed_at_the_line_where_numpy_made_the_nan():
    _, finding, culprit = case("nan_keras_generator_batch")
    assert (finding.op, finding.python.line, finding.fit["batch"]) == ("PyFunc", culprit, 22)
    assert finding.example == {"row": 5, "element": 21, "file": None}


def test_numpy_warns_under_a_watch_as_it_does_without():
    import keras

    class Items(keras.utils.PyDataset):
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return np.nan_to_num(np.zeros((2, 8)) / 0 + np.log(np.zeros(8))), np.ones((2, 1))

    def warned(items):
        with (
            warnings.catch_warnings(record=True) as caught,
            np.errstate(all="warn", divide="ignore"),
        ):
            warnings.simplefilter("always")
            items[0]
        return [(str(each.message), each.filename, each.lineno) for each in caught]

    plain = warned(Items())
    with dbg.watch():
        model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
        model.predict(items := Items(), verbose=0)
        assert warned(items) == plain != []


def test_divergence_shows_the_growth_and_the_optimizer():
    _, finding, culprit = case("nan_keras_lr_divergence")
    values, optimizer = finding.trend["values"], finding.trend["optimizer"]
    assert (finding.op, finding.trend["name"], finding.trend["since"]) == ("MatMul", "loss", 1)
    assert values == sorted(values) and values[-1] > 1e9 * values[0]
    assert (optimizer["class"], optimizer["learning_rate"]) == ("SGD", 2e-4)
    assert optimizer["python"].line == culprit
    assert "lower the learning rate" in finding.next
    assert finding.example is None


def test_a_weight_that_was_loaded_bad_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(CASES / "nan_loaded_weight.py"))
    _, finding, culprit = case("nan_loaded_weight")
    [name] = finding.variables
    assert name.endswith("enc2/kernel")
    assert finding.message == f"NaN was loaded into the variable {name}"
    assert (finding.python.line, finding.outputs[0]["first_bad"]) == (culprit, [3, 4])


def test_a_variable_that_was_bad_before_the_watch_is_named():
    scale = tf.Variable([1.0, np.nan], name="scale")
    _, finding = first_error(lambda: tf.function(lambda: scale * 2)().numpy())
    assert (finding.cause, finding.variables) == ("variable", ["scale"])


def test_a_rewritten_division_shows_the_nan_that_its_headline_names():
    _, finding, _ = case("nan_adam_fp16")
    assert finding_text(finding).startswith("NaN born in RealDiv, in the optimizer adam")
    assert finding.inputs[0]["name"] == "under the square root"
    assert finding.outputs[0]["health"]["nan"] > 0


def _fit_arrays(model):
    model.fit(*table(zero_at=29), batch_size=8, verbose=0)


def _fit_split(model):
    model.fit(*table(zero_at=37), batch_size=8, validation_split=0.4, verbose=0)


def _evaluate_data_set(model):
    data = tf.data.Dataset.from_tensor_slices(table(zero_at=29)).map(lambda x, y: (2 * x, y))
    model.evaluate(data.batch(8).prefetch(2), verbose=0)


def _fit_in_steps(model):
    model.fit(*table(zero_at=29), steps_per_epoch=5, shuffle=False, verbose=0)


def _evaluate_scaled_batches(model):
    data = tf.data.Dataset.from_tensor_slices(table(zero_at=29)).batch(8)
    model.evaluate(data.map(lambda x, y: (2 * x, y)), verbose=0)


def _evaluate_reversed_batches(model):
    data = tf.data.Dataset.from_tensor_slices(table(zero_at=29)).batch(8)
    model.evaluate(data.map(lambda x, y: (x[::-1], y[::-1])), verbose=0)


def _predict_shuffled_data_set(model):
    data = tf.data.Dataset.from_tensor_slices(table(zero_at=29)[0]).shuffle(40, seed=1)
    model.predict(data.batch(8), verbose=0)


def _fit_shuffled_items(model):
    keras = sys.modules[type(model).__module__.partition(".")[0]]

    class Items(keras.utils.Sequence):
        def __len__(self):
            return 5

        def __getitem__(self, index):
            return tuple(each[8 * index :][:8] for each in table(zero_at=29))

    model.fit(Items(), verbose=0)


FEEDS = [
    (_fit_arrays, "train", 29),
    (_fit_split, "validation", 37),
    (_evaluate_data_set, "test", 29),
    (_fit_in_steps, "train", 29),
    (_evaluate_scaled_batches, "test", 29),
    (_evaluate_reversed_batches, "test", 29),
    (_predict_shuffled_data_set, "predict", 29),
    (_fit_shuffled_items, "train", 3),
]


def check_feed(keras, feed, phase, element, **options):
    run, finding = first_error(lambda: feed(normalising(keras, **options)))
    assert (finding.op, finding.layer["name"]) == ("RealDiv", "norm")
    assert finding.layer["python"].line == line_of(__file__, 'name="norm"')
    assert (finding.fit["phase"], finding.example["element"]) == (phase, element)
    assert not run.batch(finding)[0][finding.example["row"]].any()
    assert finding.trend is None
    return run, finding


@pytest.mark.parametrize(("feed", "phase", "element"), FEEDS)
def test_the_element_is_found_however_keras_is_fed(feed, phase, element):
    import keras

    run, finding = check_feed(keras, feed, phase, element)
    if phase == "validation":
        assert finding.fit == {"phase": "validation", "epoch": 1, "batch": 2}
        assert (finding.function, finding.step) == ("one_step_on_data (evaluate)", 2)
        calls = run.calls()
        assert calls[calls["function"] == "one_step_on_data"]["step"].max() == 3


@pytest.mark.fresh
def test_tf_keras_and_a_library_line():
    import tf_keras

    for feed in FEEDS:
        check_feed(tf_keras, *feed)
    _, finding = check_feed(tf_keras, *FEEDS[0], jit_compile=True)
    assert finding.rerun["reproduced"]
    assert finding.variables[0].endswith(("/kernel", "/bias"))

    script = CASES / "nan_tfp_negative_scale.py"
    _, finding = first_error(lambda: runpy.run_path(str(script)))
    assert (finding.op, "/tensorflow_probability/" in finding.python.file) == ("Log", True)
    assert (finding.callers[-1].file, finding.callers[-1].line) == (
        str(script),
        line_of(script, "<- culprit"),
    )
    assert "belief.log_prob(readings)" in finding_text(finding)


@pytest.mark.parametrize(
    "reorder",
    [
        lambda x: x[::-1],
        lambda x: tf.roll(x, 1, 0),
        lambda x: tf.gather(x, tf.range(7, -1, -1)),
        lambda x: tf.transpose(tf.transpose(x)[:, ::-1]),
        lambda x: tf.concat([x[4:], x[:4]], 0),
        lambda x: tf.matmul(tf.eye(8)[::-1], x),
    ],
)
def test_no_example_is_named_once_the_rows_have_moved(reorder):
    import keras

    values = table(8, zero_at=2)[0].astype("float32")
    layer = keras.layers.Lambda(lambda x: (y := reorder(x)) / y)
    _, finding = first_error(lambda: tf.function(layer)(values))
    assert (finding.op, finding.example) == ("RealDiv", None)
    assert finding.outputs[0]["first_bad"][0] != 2


@pytest.mark.parametrize(
    ("zero_at", "compute", "row"),
    [
        (np.s_[2, 5], lambda x: tf.math.log(tf.reduce_min(x, 1)), 2),
        (np.s_[2, 5], lambda x: tf.math.log(tf.reduce_min(x, 0)), None),
        (np.s_[2, 5], lambda x: tf.math.log(tf.einsum("ab->ba", x)), None),
        (np.s_[:, 5], tf.math.log, None),
        # These two have the same count of bad values, and the same first one.
        (np.s_[:, 0], tf.math.log, None),
        (np.s_[0, :], tf.math.log, None),
    ],
)
def test_only_the_axis_of_the_batch_gives_a_row(zero_at, compute, row):
    import keras

    values = table(8, zero_at=zero_at)[0].astype("float32")
    _, finding = first_error(lambda: tf.function(keras.layers.Lambda(compute))(values))
    assert (finding.op, finding.example and finding.example["row"]) == ("Log", row)


def test_eager_code_names_its_layer_and_the_line_that_called_a_library(tmp_path):
    import keras

    (library := tmp_path / "site-packages" / "vendor.py").parent.mkdir()
    library.write_text("import tensorflow as tf\ndef score(x):\n    return tf.math.log(x)\n")
    score = runpy.run_path(str(library))["score"]

    def run():
        layer = keras.layers.Lambda(score, name="scores")
        layer(tf.constant([[1.0, -1.0]])).numpy()  # calls

    _, finding = first_error(run)
    assert (finding.python.file, finding.layer["name"]) == (str(library), "scores")
    assert [line.text.rpartition("# ")[2] for line in finding.callers] == ["calls"]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 puts the frames back")
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_traceback_has_none_of_our_frames(wrap):
    with pytest.raises(tf.errors.OpError) as raised, dbg.watch():
        wrap(lambda index: tf.gather([1.0], index))(tf.constant(5))
    assert not [frame for frame in traceback.extract_tb(raised.tb) if is_ours(frame.filename)]
    assert "tfnative_dbg/watch" not in raised.value.message
