"""An error that ends the program is traced to the kernel or the tf.data stage where it began."""

import contextlib
import runpy

import numpy as np
import pytest
import tensorflow as tf
from commands import DATA, errors, line_of, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.report.findings import finding_text


def failure(action, **options):
    with pytest.raises(tf.errors.OpError), dbg.watch(**options) as run:
        action()
    assert not [spot for spot in run.not_inspected() if "fault" in spot]
    [finding] = [each for each in run.findings() if each.kind == "error"]
    return run, finding


@pytest.fixture
def case(tmp_path, monkeypatch):
    def run(name):
        script = DATA / f"cases/{name}.py"
        return *failure(lambda: runpy.run_path(str(script))), line_of(script, "<- culprit")

    monkeypatch.chdir(tmp_path)
    return run


def marked(finding):
    return finding.op, finding.python.text.rpartition("# ")[2]


def test_a_bad_image_is_named_with_its_kernel_and_file(case):
    _, finding, culprit = case("error_data_bad_image")
    assert (finding.op, finding.python.line) == ("DecodeJpeg", culprit)
    assert (finding.example["element"], finding.example["file"][-10:]) == (27, "leaf27.jpg")
    assert "Unknown image file format" in finding_text(finding)


def test_a_cut_file_is_named_with_its_stage_and_record(case):
    _, finding, culprit = case("error_tfrecord_truncated")
    assert finding.message == "TFRecordDataset failed with DATA_LOSS"
    assert (finding.python.line, finding.example["element"]) == (culprit, 11)
    assert finding.example["file"].endswith("part-4.tfrecord")


def test_an_index_is_traced_to_the_nan_that_it_was_cast_from(case):
    run, finding, culprit = case("error_embedding_nan_index")
    assert finding.message == (
        "GatherV2 failed with INVALID_ARGUMENT, after a NaN that was fed in was cast to an integer"
    )
    assert finding.layer["python"].line == culprit
    assert finding.example == {"row": 7, "element": 71, "file": None}
    assert [tensor["name"] for tensor in finding.inputs] == ["params", "indices", "axis"]
    assert len(run.findings()) == 1


@pytest.mark.parametrize(("labels", "element"), [(np.arange(40) == 33, 33), (np.ones(40), None)])
def test_a_label_out_of_range_is_named_unless_all_are(labels, element):
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4)])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    values = np.random.default_rng(0).normal(size=(40, 4))
    _, finding = failure(lambda: model.fit(values, 4 * labels, batch_size=4, verbose=0))
    assert finding.layer["kind"] == "loss"
    assert (finding.example and finding.example["element"]) == element


def test_an_unrelated_nan_is_not_blamed_for_an_error():
    def run():
        tf.cast(tf.constant([np.nan]), tf.int32)
        tf.gather([1.0], 5)

    assert failure(run)[1].message == "GatherV2 failed with INVALID_ARGUMENT"


def test_a_check_that_fails_names_the_birth():
    _, finding = failure(lambda: tf.debugging.check_numerics(tf.math.log([-1.0]), "loss"))
    assert finding.message.endswith("after a NaN born in Log reached it")


def test_a_stage_that_runs_no_kernel_is_blamed_at_its_line():
    def run():
        data = tf.data.Dataset.range(1, 9).map(tf.range)
        data = data.batch(4)  # ragged
        list(data.prefetch(1))

    _, finding = failure(run)
    assert marked(finding) == ("BatchDataset", "ragged")
    assert "Cannot add tensor to the batch" in finding.error


def test_a_later_kernel_names_the_file_that_its_call_read(tmp_path):
    for number in range(6):
        (tmp_path / f"é {number}.bin").write_bytes(bytes(8 if number == 4 else 4))

    def load(path):
        return tf.reshape(tf.io.decode_raw(tf.io.read_file(path), tf.uint8), [2, 2])  # shape

    names = sorted(map(str, tmp_path.iterdir()))
    _, finding = failure(lambda: list(tf.data.Dataset.from_tensor_slices(names).map(load)))
    assert marked(finding) == ("Reshape", "shape")
    assert finding.example == {"row": None, "element": 4, "file": names[4]}


def test_a_nan_in_a_pipeline_names_its_file(tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.txt").write_text("-1" if number == 2 else "1")

    def load(path):
        return tf.math.log(tf.strings.to_number(tf.io.read_file(path)))

    with dbg.watch() as run:
        list(tf.data.Dataset.list_files(str(tmp_path / "*")).map(load))
    assert errors(run)[0].example["file"] == str(tmp_path / "2.txt")


def test_errors_that_were_caught_are_not_blamed():
    def run():
        for _ in range(300):
            with contextlib.suppress(tf.errors.OpError):
                tf.gather([1.0], 5)  # caught
        tf.gather([2.0], 5)  # uncaught

    _, finding = failure(run)
    assert marked(finding) == ("GatherV2", "uncaught")
    assert finding.inputs[0]["health"]["max"] == 2


def test_a_failed_kernel_is_saved_for_replay(tmp_path):
    _, finding = failure(lambda: tf.gather([1.0, 2.0], [0, 7]), out=tmp_path)
    said = tfndbg("replay", tmp_path / finding.saved["folder"], status=1).stderr
    assert "indices[1] = 7 is not in [0, 2)" in said
