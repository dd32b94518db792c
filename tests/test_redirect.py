"""Files that hold no kernel. Ours have the names of stock files, and a few of their functions."""

import contextlib
import ctypes
import io
import json
import shutil
import threading

import pytest
import tensorflow as tf
from commands import DATA, line_of, refusal, report, script, tfndbg

import tfnative_dbg as dbg
from tfnative_dbg.builder.redirect.ir import Module
from tfnative_dbg.catalog.registry import framework
from tfnative_dbg.kernels.choice import Choice

TREE = DATA / "tree"
PORT = "tensorflow/core/util/port.cc"
# One library, which most of the tests share.
FILES = ("*/port.cc", "traceme_recorder.cc", "core/ops/*.cc", "common_runtime/executor.cc")
ASKS_FOR_CUDA = "import tensorflow as tf; print('cuda:', tf.test.is_built_with_cuda())"


def _function(symbol, result=ctypes.c_bool):
    return ctypes.CFUNCTYPE(result)((symbol, framework()))


def _call(name):
    """Calls the stock entry of a function in namespace tensorflow."""
    return _function(f"_ZN10tensorflow{len(name)}{name}Ev")()


def _redirect():
    with contextlib.redirect_stderr(io.StringIO()) as said:
        swap = dbg.swap(*FILES, source=TREE)
    return swap, said.getvalue()


def _edited_tree(folder, file, old, new):
    tree = shutil.copytree(TREE, folder / "tensör flow")
    text = (tree / file).read_text()
    assert old in text
    (tree / file).write_bytes(text.replace(old, new).replace("\n", "\r\n").encode("utf-8-sig"))
    return tree


@pytest.fixture(scope="module", autouse=True)
def built_together():
    Choice(FILES, source=str(TREE)).libraries(hooks=True)


@pytest.mark.fresh
def test_our_function_runs_with_its_new_static_and_is_counted():
    assert not tf.test.is_built_with_cuda()
    swap, _ = _redirect()
    before = swap.calls
    assert tf.test.is_built_with_cuda()
    assert swap.calls == before | {"port.cc": before["port.cc"] + 1}


@pytest.mark.fresh
def test_statics_and_thread_locals_are_the_stock_ones():
    new_id = _function("_ZN3tsl8profiler15TraceMeRecorder13NewActivityIdEv", ctypes.c_int64)
    calls_so_far = new_id() % 2**32 + 1
    assert _call("IsMklEnabled")
    swap, _ = _redirect()
    before = swap.calls["port.cc"]
    assert _call("IsMklEnabled") and swap.calls["port.cc"] == before + 1
    ids = [new_id(), new_id()]
    thread = threading.Thread(target=lambda: ids.append(new_id()))
    thread.start()
    thread.join()
    assert ids == [-1 - calls_so_far, -2 - calls_so_far, -1]


@pytest.mark.fresh
def test_what_cannot_be_matched_is_left_stock_and_named():
    _, said = _redirect()
    assert not _call("IsZenDnnEnabled") and not _call("IsBuiltWithROCm")
    assert "uses tensorflow::IsZenDnnEnabled::ZenDNN_enabled, which has another size" in said
    assert "tensorflow::IsBuiltWithROCm: new, or has another signature" in said
    assert "tsl::port::JobUid: uses GetStartupTime::start_up_time, which is split up" in said
    assert _function("_ZN3tsl4port6JobUidEv", ctypes.c_int64)() == -1
    assert _function("_ZN3tsl4port6TaskIdEv", ctypes.c_int64)() == 7
    # Ours, which calls the stock IsZenDnnEnabled.
    assert _call("IsBuiltWithNvcc")


@pytest.mark.fresh
def test_a_shape_function_is_matched_by_its_op():
    swap, said = _redirect()
    with tf.Graph().as_default():
        assert tf.add_n([tf.math.log([1.0])] * 2).shape == [1]
        with pytest.raises(ValueError, match="our shape function"):
            tf.math.rint([1.0])
    assert swap.calls["math_ops.cc"] == 1
    assert "the wheel has no such REGISTER_OP: Log" in said


@pytest.mark.fresh
def test_an_object_that_the_stock_file_registered_runs_our_virtual_function():
    _redirect()
    with pytest.raises(tf.errors.UnimplementedError, match="our executor"):
        tf.function(lambda: tf.ones([2]))()


@pytest.mark.fresh
def test_a_late_redirect_is_refused():
    tf.ones([2])
    with pytest.raises(dbg.Error, match="cannot be redirected once TensorFlow has started"):
        _redirect()
    assert not tf.test.is_built_with_cuda()


@pytest.mark.fresh
def test_a_redirect_is_never_undone_and_can_be_asked_for_again():
    with pytest.warns(dbg.SwapWarning, match="stays redirected"):
        _redirect()[0].restore()
    tf.compat.v1.Session()
    again, _ = _redirect()
    assert tf.test.is_built_with_cuda() and again.calls["port.cc"] > 0


@pytest.mark.fresh
def test_an_entry_with_a_breakpoint_is_refused_before_anything_changes():
    entry = _function("_ZN10tensorflow15IsBuiltWithNvccEv")
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        memory.seek(ctypes.cast(entry, ctypes.c_void_p).value)
        memory.write(b"\xcc")
    with pytest.raises(dbg.Error, match="IsBuiltWithNvcc cannot be redirected: a breakpoint"):
        _redirect()
    assert not tf.test.is_built_with_cuda()


def test_a_function_by_name_with_a_probe_and_the_report(tmp_path):
    line = line_of(TREE / PORT, "// probed")
    flags = ["--debug=tensorflow::IsGoogleCudaEnabled", "--debug=traceme_recorder.cc"]
    flags += [
        f"--source={TREE}",
        f"--printf=port.cc:{line}=size={{size}}",
        "--out",
        tmp_path / "out",
    ]
    ran = tfndbg("run", *flags, script(tmp_path, ASKS_FOR_CUDA))
    assert "cuda: True" in ran.stdout and "size=3" in ran.stderr
    assert "registered again" not in ran.stderr
    port, unused = report(tmp_path / "out")["swapped"]
    assert (port["op"], port["calls"], unused["calls"]) == ("port.cc", 1, 0)
    assert unused["note"] == "never ran: nothing called its redirected functions"


def test_gdb_stops_in_it(tmp_path):
    flags = [f"--debug={name}" for name in FILES] + [f"--source={TREE}", "--batch"]
    flags += [f"--break=port.cc:{line_of(TREE / PORT, '// probed')}", "--ex=p size + 40"]
    stopped = tfndbg("gdb", *flags, script(tmp_path, ASKS_FOR_CUDA)).stdout
    assert "IsGoogleCudaEnabled" in stopped and " 43\n" in stopped


def test_asan_finds_a_bug_in_an_edit_saved_with_crlf_and_a_bom(tmp_path):
    tree = _edited_tree(tmp_path, PORT, "size == 3", "(new char[3])[size]")
    flags = ["--debug", tree / PORT, "--sanitize=address,undefined", "--out", tmp_path / "out"]
    ran = tfndbg("run", *flags, script(tmp_path, ASKS_FOR_CUDA), status=1)
    assert report(tmp_path / "out")["outcome"] == "sanitizer"
    assert f"port.cc:{line_of(TREE / PORT, '// probed')}" in ran.stderr


def test_another_vtable_is_refused(tmp_path):
    file = "tensorflow/core/common_runtime/executor.cc"
    tree = _edited_tree(
        tmp_path, file, ": ExecutorFactory {", ": ExecutorFactory { virtual void F() {}"
    )
    message = refusal("build", tree / file, cwd=tmp_path)
    assert "Factory has another size in the wheel" in message and "tfndbg bazelrc" in message


def test_a_file_with_nothing_to_redirect_is_refused(tmp_path):
    tree = _edited_tree(tmp_path, PORT, "namespace tensorflow {", "namespace other {")
    message = refusal("build", tree / PORT, cwd=tmp_path)
    assert "port.cc has no function that can be redirected" in message


def test_a_probe_in_a_function_that_stays_stock_is_refused(tmp_path):
    probe = f"--printf=port.cc:{line_of(TREE / PORT, '// left stock')}=here"
    message = refusal("build", TREE / PORT, probe, cwd=tmp_path)
    assert "is in no code that was built" in message


def test_which_and_debug_find_a_functions_file():
    assert "tensorflow::Placer::Run, in placer.cc\n" in tfndbg("which", "Placer::Run").stdout
    [found] = json.loads(tfndbg("which", "--json", "ExecutorImpl::RunAsyncInternal").stdout)
    assert found["files"] == ["executor.cc"]
    assert "has no function named" in refusal("which", "Placer::Walk")
    assert "needs placer.cc from the source" in refusal("build", "Placer::Run")
    assert "tfndbg bazelrc" in refusal("build", "tensorflow/core/framework/tensor.h")
    assert "(^|/)placer[.]cc$" in tfndbg("bazelrc", "Placer::Run").stdout
    assert "no placer.cc in" in refusal("build", "Placer::Run", "--source", TREE)
    assert f"next: name one, as in --debug {PORT}" in refusal("build", "port.cc", "--source", TREE)


def test_only_a_file_without_kernels_is_redirected():
    def redirected(*names):
        [target] = Choice(names, source=str(TREE)).targets()
        return {unit.redirect for unit in target.units}

    assert redirected("L2Loss") == redirected("l2loss_op.cc") == {False}
    assert redirected("math_ops.cc") == {True}


@pytest.mark.parametrize(
    ("declared", "size", "value"),
    [
        ("i1 false", 1, "false"),
        ("i32 -5", 4, "-5"),
        ("{ i8, i64, i8 } zeroinitializer", 24, "zeroinitializer"),
        ("<{ i8, i64 }> undef", 9, "undef"),
        ('[3 x %"class.a, b"] zeroinitializer', 96, "zeroinitializer"),
    ],
)
def test_the_size_of_a_static(declared, size, value):
    module = Module(f'%"class.a, b" = type {{ ptr, <4 x float> }}\n@x = global {declared}\n')
    assert module.size_and_value(module.definitions["x"]) == (size, value)
