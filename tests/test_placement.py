"""Where nodes ran, on three logical CPUs."""

import csv
import io
import json

import pytest
import tensorflow as tf
from commands import errors

import tfnative_dbg as dbg
from tfnative_dbg.recording.names import short_device

pytestmark = pytest.mark.fresh


def _three_cpus():
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)


def split(x):
    with tf.device("CPU:1"):
        x = tf.math.erf(x)  # first
    with tf.device("CPU:2"):
        return tf.sqrt(x)  # second


def _comment(row):
    return row.python.text.rpartition("# ")[2]


@pytest.mark.parametrize("mode", ["eager", "graph", "graph that ran before", "session"])
def test_nodes_and_copies(mode):
    _three_cpus()
    x = tf.ones([100])
    function = tf.function(split) if "graph" in mode else split
    if mode == "session":
        with tf.Graph().as_default():
            fed = tf.compat.v1.placeholder(tf.float32)
            session = tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(device_count={"CPU": 3}))
            function, x = session.make_callable(split(fed), [fed]), x.numpy()
    if "before" in mode:
        function(x)
    with dbg.watch("record") as run:
        for _ in range(3):
            function(x)

    rows = {row.op: row for row in run.placements()}
    for op, device, comment in (("Erf", "/CPU:1", "first"), ("Sqrt", "/CPU:2", "second")):
        row = rows[op]
        assert (short_device(row.requested), short_device(row.device)) == (device, device)
        assert (row.calls, row.total_ns > 0, _comment(row)) == (3, True, comment)
    copies = [row for row in run.placements() if row.copied_from]
    moved = {
        (short_device(c.copied_from), short_device(c.device), c.calls, c.bytes) for c in copies
    }
    assert {("/CPU:0", "/CPU:1", 3, 1200), ("/CPU:1", "/CPU:2", 3, 1200)} <= moved
    assert len(run.findings()) == 0


def test_a_copy_that_no_kernel_makes():
    _three_cpus()
    x = tf.ones([5], tf.float64)
    with dbg.watch() as run, tf.device("CPU:2"):
        tf.identity(x)  # moved
    [row] = [row for row in run.placements() if row.op == "copy"]
    assert (short_device(row.device), row.bytes, _comment(row)) == ("/CPU:2", 40, "moved")


def test_fallbacks_have_their_reasons():
    _three_cpus()
    x, variable = tf.ones([2]), tf.Variable([1.0])
    function = tf.function(lambda x: tf.cumsum(x) * 2.0)
    with dbg.watch() as run:
        with tf.device("/GPU:0"):
            for _ in range(2):
                tf.sqrt(x)  # eager
            function(x)  # call
        with tf.device("/CPU:1"):
            variable.assign_add(variable * 2.0)  # variable
    found = {_comment(finding): finding for finding in run.findings()}
    assert found.keys() == {"eager", "call", "variable"}
    assert found["eager"].message == (
        "Sqrt asked for /GPU:0 and ran on /CPU:0: "
        "there is no such device, only /CPU:0, /CPU:1, /CPU:2"
    )
    assert found["eager"].count == 2
    assert "where its variable or resource is" in found["variable"].message
    assert not errors(run)


@pytest.mark.parametrize("graph", [False, True])
def test_a_placement_error_has_the_users_line(graph):
    def pinned(x):
        with tf.device("/GPU:0"):
            return tf.sqrt(x)  # pinned

    tf.config.set_soft_device_placement(False)
    x, function = tf.ones([2]), tf.function(pinned) if graph else pinned
    with pytest.raises(tf.errors.InvalidArgumentError), dbg.watch() as run:
        function(x)
    with dbg.watch() as caught, pytest.raises(tf.errors.InvalidArgumentError):
        function(x)
    [finding] = run.findings()
    assert (finding.kind, finding.op, finding.severity) == ("placement", "Sqrt", "error")
    assert _comment(finding) == "pinned"
    assert "cannot be placed on /GPU:0: there is no such device" in finding.message
    assert list(caught.findings()["severity"]) == ["note"]


def test_exports_keep_text_as_text(tmp_path):
    def hostile(x):
        return tf.sqrt(x) if "<script>&" else x

    hostile.__name__ = "=cmd"
    with dbg.watch("full") as run:
        tf.function(hostile)(-tf.ones([1]))
        tf.strings.reduce_join(["a"])
    table = run.placements()
    table["node"][0] = "=HYPERLINK(é), <b>\n"
    table.to_csv(tmp_path / "a b.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "a b.csv").read_bytes().decode())))
    assert (len(rows), rows[0]["node"]) == (len(table), "'=HYPERLINK(é), <b>\n")
    assert rows[-1]["python"] == str(table[len(table) - 1].python)
    assert json.loads(table.to_json())[0]["node"] == "=HYPERLINK(é), <b>\n"
    assert "&lt;b&gt;" in table._repr_html_()
    for shown in (run.findings()._repr_html_(), run._repr_html_()):
        assert "&lt;script&gt;&amp;" in shown and "<script>" not in shown
    assert json.loads(run.history("Sqrt").to_json())[0]["mean"] is None
    assert table.to_pandas()["calls"].sum() == table["calls"].sum()
    with pytest.raises(dbg.Error, match="cannot write"):
        table.to_csv(tmp_path / "missing" / "a.csv")
