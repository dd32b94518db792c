"""The model's tensors at the level full, the notes on them, and what they are called."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, as_printed, errors, line_of, next_line, report, tfndbg
from keras import layers

import tfnative_dbg as dbg
from tfnative_dbg.recording import files
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.terminal import SHOWN_TENSORS, report_text

DEAD = DATA / "cases/healthy_dead_layer.py"
X = np.random.default_rng(0).normal(size=(32, 8)).astype("float32")
Y = (X[:, :1] > 0).astype("float32")


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def _stack(*stacked):
    return keras.Sequential([keras.Input((8,)), *stacked], name="net")


def _fit(model, optimizer="sgd", x=X, y=Y, epochs=3, validation_split=0.0, **compiled):
    model.compile(optimizer, **{"loss": "mse", "auto_scale_loss": False} | compiled)
    model.fit(x, y, 8, epochs, verbose=0, shuffle=False, validation_split=validation_split)


def _listed(folder):
    """The name and the last column of each row of the brief list."""
    text = report_text(Folder(folder), SHOWN_TENSORS).plain
    rows = text.partition("latest tensor health")[2].partition("\n\n")[0].splitlines()[2:]
    cells = (re.split(r"  +", row.strip()) for row in rows if " more: " not in row)
    return [(each[0], each[-1]) for each in cells]


@pytest.fixture(scope="module")
def dead(tmp_path_factory):
    out = tmp_path_factory.mktemp("dead") / "a run"
    return out, tfndbg("run", "--watch", "full", "--out", out, DEAD).stderr


def test_a_dead_layer_gets_one_note(dead):
    out, said = dead
    summary = report(out)
    [note] = summary["findings"]
    assert (summary["outcome"], note["kind"], note["severity"]) == ("ok", "model", "note")
    assert (note["cause"], note["layer"]["name"]) == ("zeros", "dead")
    assert note["python"]["line"] == line_of(DEAD, "<- culprit")
    assert "the layer dead gave only zeros in all 12 steps" in said
    assert re.search(r"in +sequential/dead/bias .* -50\n", said)
    assert as_printed(next_line(said), out.parent).count("dead output") == 12


def test_the_list_has_the_cause_then_its_effects_and_no_start_up_op(dead):
    listed = _listed(dead[0])
    assert listed[0] == ("dead output", "all zeros")
    assert ("sequential/enc1/kernel", "never changes") in listed[1:7]
    assert ("enc1 gradient", "all zeros") in listed[1:7]
    assert {"enc1 output", "sequential/head/bias"} <= dict(listed[7:]).keys()
    assert not [name for name, _ in listed if ":" in name or "adam" in name]
    assert "StatelessRandomUniformV2:0" in report_text(Folder(dead[0])).plain


def test_the_report_is_the_same_for_any_size_of_batch(dead, monkeypatch):
    whole = report_text(Folder(dead[0])).plain
    monkeypatch.setattr(files, "_BATCH_BLOCKS", 1)
    assert report_text(Folder(dead[0])).plain == whole


def test_history_takes_a_layer_or_a_weight(dead):
    run = dbg.open(dead[0])
    for name in ("sequential/enc1/kernel", "enc1/kernel", "enc?/kernel"):
        history = run.history(name)
        assert history["step"].tolist() == list(range(1, 13))
        assert {(row.name, row.shape) for row in history} == {("sequential/enc1/kernel", (8, 16))}
    weights = {"sequential/dead/kernel", "sequential/dead/bias"}
    assert set(run.history("dead")["name"]) == {"dead output", "dead gradient", *weights}
    assert set(run.history("sequential/dead/Relu")["name"]) == {"sequential/dead/Relu:0"}
    with pytest.raises(dbg.Error, match="no layer or variable"):
        run.history("nc1/kernel")


def test_allow_takes_no_layer():
    model = _stack(layers.Activation(tf.math.log, name="logged"))
    with dbg.watch("full", allow=["logged"]) as run:
        tf.function(model)(X)
    assert [error.op for error in errors(run)] == ["Log"]
    assert run.history("logged")["nan"].all()
    assert _listed(run.path)[0][0] == "logged output"


def _dies_later():
    model = _stack(layers.Dense(4, "relu", name="blamed"), layers.Dropout(0.1), layers.Dense(1))
    kill = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: model.layers[0].bias.assign(np.full(4, -50.0))
    )
    model.compile("sgd", "mse")
    model.fit(X, Y, 8, 4, verbose=0, callbacks=[kill])


def _diverges():
    model = _stack(layers.Dense(8, trainable=False), layers.Dense(1, name="blamed"))
    optimizer = keras.optimizers.SGD(2.0)

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    for _ in range(10):
        step(X, Y)


def _underflows(weight):
    half = {"dtype": "mixed_float16"}
    model = _stack(layers.Dense(4, "tanh", **half), layers.Dense(1, name="blamed", **half))
    _fit(model, loss_weights=[weight])


def _saturates():
    large = keras.initializers.Constant(50)
    blamed = layers.Dense(4, "tanh", bias_initializer=large, name="blamed")
    _fit(_stack(layers.Dense(4), blamed, layers.Dense(1)), "adam")


def _has_no_rate():
    _fit(_stack(layers.Dense(4), layers.Dense(1)), keras.optimizers.SGD(0.0, name="blamed"))


@pytest.mark.parametrize(
    ("train", "cause", "words"),
    [
        (_dies_later, "zeros", "in the last 12 of 16 steps"),
        (_diverges, "growing", "training diverges"),
        (lambda: _underflows(1e-6), "underflow", "scale the loss"),
        (lambda: _underflows(1e-10), "underflow", "scale the loss"),
        (_saturates, "unchanged", "net/blamed/kernel in 12 steps"),
        (_has_no_rate, "unchanged", "check the learning rate"),
    ],
)
def test_only_the_cause_gets_a_note(train, cause, words):
    with dbg.watch("full") as run:
        train()
    [note] = run.findings()
    assert (note.cause, note.layer["name"], note.python.file) == (cause, "blamed", __file__)
    assert words in note.message
    assert len(eval(note.next[note.next.index("run.history") :]))


def _has_everything():
    tokens = np.random.default_rng(0).integers(1, 50, (32, 6)) * (np.arange(6) < 4)
    model = keras.Sequential(
        [
            layers.Embedding(50, 8, mask_zero=True),
            layers.GlobalAveragePooling1D(),
            layers.Dense(8, "relu", trainable=False),
            # The normalisation leaves this bias no gradient to speak of.
            layers.Dense(8, bias_initializer="ones"),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.Dropout(0.5),
            layers.Dense(1, kernel_initializer="zeros"),
        ]
    )
    metrics = [keras.metrics.FalsePositives(0.999)]
    _fit(model, "adam", tokens, epochs=4, validation_split=0.25, metrics=metrics)


def _scales_its_loss():
    model = _stack(layers.Dense(4, "relu", dtype="mixed_float16"), layers.Dense(1))
    optimizer = keras.optimizers.SGD()
    _fit(model, keras.optimizers.LossScaleOptimizer(optimizer, 1.0, dynamic_growth_steps=1))


def _accumulates_from_zeros():
    model = _stack(layers.Dense(4), layers.Dense(1, kernel_initializer="zeros"))
    _fit(model, keras.optimizers.SGD(gradient_accumulation_steps=16))


def _reaches_a_loss_of_zero():
    _fit(_stack(layers.Dense(1)), x=np.sign(X[:, [0] * 8]) * 50, epochs=6, loss="hinge")


def _meets_large_targets():
    _fit(_stack(layers.Dense(1)), keras.optimizers.SGD(0.1), y=Y + 1e6)


def _ends_with_an_outlier():
    _fit(_stack(layers.Dense(1)), x=np.vstack([X, X[:8] * 1e6]), y=np.vstack([Y, Y[:8]]), epochs=1)


@pytest.mark.parametrize(
    "train",
    [
        _has_everything,
        _scales_its_loss,
        _accumulates_from_zeros,
        _reaches_a_loss_of_zero,
        _meets_large_targets,
        _ends_with_an_outlier,
    ],
)
def test_a_healthy_model_gets_no_note(train):
    with dbg.watch("full") as run:
        train()
    assert not len(run.findings())
    assert any(name.endswith("/kernel") for name, _ in _listed(run.path))


def test_a_script_with_no_model_lists_its_tensors():
    with dbg.watch("full") as run:
        total = tf.Variable(tf.zeros([2]), name="total")
        step = tf.function(lambda: total.assign(total * 2.0))
        for _ in range(10):
            step()
    names = [name for name, _ in _listed(run.path)]
    assert names[0] == "total" and "Fill:0" in names
    assert len(run.history("total")) == 10 and not len(run.findings())


def _comment(finding):
    return finding.python.text.rpartition("# ")[2]


def test_placement_notes_name_no_internal_op():
    with dbg.watch("record") as run, tf.device("/GPU:0"):
        model = _stack(layers.Dense(1))
        model.compile("sgd", "mse")
        model.fit(X, Y, verbose=0)  # fit
        variable = tf.Variable([1.0])
        tf.sqrt(variable)  # own
        variable.numpy()
    assert [(note.op, _comment(note)) for note in run.findings()] == [
        ("MatMul", "fit"),
        ("Sqrt", "own"),
    ]

    with dbg.watch("record") as run, tf.device("/GPU:0"):
        tf.Variable([1.0])  # alone
        tf.Variable([2.0])
    [note] = run.findings()
    assert (note.op, _comment(note)) == (None, "alone")
    assert note.message.startswith("this line asked for /GPU:0 and ran on /CPU:0")


@pytest.mark.fresh
def test_a_placement_error_names_no_internal_op():
    tf.config.set_soft_device_placement(False)
    value = tf.ones([2])
    with pytest.raises(tf.errors.InvalidArgumentError), dbg.watch() as run, tf.device("/GPU:0"):
        tf.Variable(value)
    assert errors(run)[0].message.startswith("this line cannot be placed on /GPU:0")
