import contextlib
import io
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tfnative_dbg as dbg
from tfnative_dbg.builder.generate import without_extern_templates
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.summary import summarize


@pytest.fixture(scope="module", autouse=True)
def built_together():
    Choice(["Log", "MatMul", "MaxPool", "AnonymousHashTable"]).libraries(hooks=True)


def _swapped(run):
    return summarize(Folder(run.path))["swapped"]


@pytest.mark.fresh
def test_swap_again_and_back():
    x = np.linspace(0.1, 9, 50, dtype=np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("error", dbg.SwapWarning)
        first = dbg.swap("tf.math.log")
    rebuilt = tf.math.log(x)
    with pytest.warns(dbg.SwapWarning, match="seeded random ops start again"):
        with dbg.swap("Log", dtypes=["float32", "float16"]) as second:
            tf.math.log(x), tf.math.log(x.astype(np.float16))
        assert (first.calls, second.calls) == ({"Log": 1}, {"Log": 2})
        tf.math.log(x)
        first.restore()
    assert tf.math.log(x).numpy().tobytes() == rebuilt.numpy().tobytes()
    assert (first.calls, second.calls) == ({"Log": 2}, {"Log": 2})
    assert "remapping" not in tf.config.optimizer.get_experimental_options()


@pytest.mark.fresh
def test_a_late_swap_reaches_a_function_that_has_run():
    function = tf.function(tf.math.log)
    function(tf.ones([2]))
    with pytest.warns(dbg.SwapWarning):
        swap = dbg.swap("Log")
    function(tf.ones([2]))
    assert swap.calls == {"Log": 1}


@pytest.mark.fresh
def test_a_late_swap_that_could_mix_up_resources_is_refused():
    tf.ones([2])
    with pytest.raises(dbg.Error, match="cannot change kernels once TensorFlow has started"):
        dbg.swap("AnonymousHashTable")


@pytest.mark.fresh
def test_onednn_and_grappler_make_way():
    with contextlib.redirect_stderr(io.StringIO()) as said:
        swap = dbg.swap("MatMul", "MaxPool", "Log")
    assert "switched off oneDNN, which runs its own kernel for MatMul, MaxPool" in said.getvalue()
    assert "switched off Grappler's remapping" in said.getvalue()

    @tf.function
    def fusable(x):
        return tf.nn.relu(tf.nn.bias_add(x @ x, x[0])), tf.math.log(1 + x)

    assert fusable(tf.ones([64, 64]))[0][0, 0] == 65
    tf.nn.max_pool2d(tf.ones([1, 4, 4, 1]), 2, 2, "VALID")
    assert swap.calls == {"MatMul": 1, "MaxPool": 1, "Log": 1}


@pytest.mark.fresh
def test_says_what_ran_where_a_rebuilt_kernel_did_not():
    dbg.swap("MaxPool", "Log", "MatMul", keep_optimizers=True)
    with dbg.watch() as run:
        tf.nn.max_pool2d(tf.ones([1, 4, 4, 1]), 2, 2, "VALID")
        tf.math.log(tf.ones([1], tf.float16))
        tf.function(lambda x: x @ x, jit_compile=True)(tf.ones([2, 2]))
    notes = {swap["op"]: swap["note"] for swap in _swapped(run) if swap["calls"] == 0}
    assert notes["MaxPool"] == "never ran: _MklNativeMaxPool ran in its place"
    assert notes["Log"].startswith("never ran: the stock kernel ran, on float16")
    assert notes["MatMul"].startswith("never ran: XLA")


@pytest.mark.fresh
def test_extern_templates_do_not_hand_the_kernel_back_to_the_wheel():
    swap = dbg.swap("Einsum", dtypes="int32")
    assert tf.einsum("ij->", tf.ones([2, 3], tf.int32)) == 6
    assert swap.calls == {"Einsum": 1}


def test_blanking_extern_templates_moves_nothing():
    text = (
        b"#define D(T) \\\r\n  extern template struct A<T>\r\nint kept;\r\n"
        b"extern template struct B<\r\n    int>;\r\n// an extern template\r\n  int too;"
    )
    blanked = without_extern_templates(text)
    assert len(blanked) == len(text)
    assert blanked.split() == b"#define D(T) \\ int kept; ; // an extern template int too;".split()


def test_a_library_is_small():
    for library in Choice(["Log", "MatMul"]).libraries():
        assert sum(file.stat().st_size for file in library.path.parent.iterdir()) < 10e6
