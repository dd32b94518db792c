"""`--sanitize guard`, on a stripped library, on a stock kernel and on healthy models."""

import os
import re
import runpy
import shlex
import shutil
import signal
from pathlib import Path

import libraries
import pytest
from commands import (
    DATA,
    ROOT,
    as_printed,
    crashed,
    next_line,
    refusal,
    report,
    run,
    script,
    tfndbg,
    tutorial_steps,
)

import tfnative_dbg as dbg
from tfnative_dbg.findings.crash.heap import was_damaged

OVERFLOW, UNINITIALIZED = "heap-buffer-overflow", "use-of-uninitialized-value"


@pytest.fixture(scope="module")
def library():
    return libraries.built("a vendor's.so", [DATA / "misusing.cc"], "-s")


def _found(library, out, call, **options):
    """The one finding, or None, of `call(ops)` under the guard."""
    import tensorflow as tf

    ops = tf.load_op_library(str(library))
    ended_by, findings = crashed(lambda: call(ops), out, sanitize="guard", **options)
    assert len(findings) == (ended_by in (signal.SIGSEGV, signal.SIGABRT)), findings
    return findings[0] if ended_by else None


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("how", "at", "message", "distance"),
    [
        ("write output", 40, "write past the end of output 0", 0),
        ("write output", 63, "write past the end of output 0", 23),
        ("write output", 64, "write past the end of output 0", 24),
        ("write output", 50_040, "write past the end of output 0", 50_000),
        ("write output", -1, "write before the start of output 0", -1),
        ("write output", -9000, "write before the start of output 0", -9000),
        ("write input", 44, "write past the end of input x", 4),
        ("read input", 100, "read past the end of input x", 60),
        ("write temporary", 41, "write past the end of a temporary tensor", 1),
        ("write temporary", 64, "write past the end of a temporary tensor", 24),
        ("write in a shard", 64, "write past the end of output 0", 24),
    ],
)
def test_an_access_outside_a_tensor(library, how, at, message, distance, tmp_path):
    found = _found(library, tmp_path, lambda ops: ops.misuse([1.0] * 10, how=how, at=at))
    assert (found.kind, found.op, found.sanitizer["error"]) == ("sanitizer", "Misuse", OVERFLOW)
    assert found.message.startswith(f"{message}, in Misuse")
    assert found.sanitizer["distance"] == distance and message.endswith(found.sanitizer["tensor"])
    assert "ops.misuse" in found.python.text and not found.saved["missing"]


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("how", "at", "dtype", "count", "first"),
    [
        ("add", 0, "float32", 12, [0, 0]),
        ("copy temporary", 0, "float64", 12, [0, 0]),
        ("copy padding", 4, "float32", 1, [2, 3]),
        ("stop early", 22, "bfloat16", 1, [2, 3]),
        ("stop early", 44, "int32", 1, [2, 3]),
        ("stop early", 40, "int64", 7, [1, 1]),
        ("stop early", 4, "uint8", 8, [1, 0]),
        ("stop early", 11, "bool", 1, [2, 3]),
    ],
)
def test_unwritten_values(library, how, at, dtype, count, first, tmp_path):
    import tensorflow as tf

    found = _found(library, tmp_path, lambda ops: ops.misuse(tf.ones([3, 4], dtype), how, at))
    assert found.message == "uninitialized values in output 0, in Misuse"
    assert found.sanitizer["error"] == UNINITIALIZED
    [fact] = found.sanitizer["facts"]
    assert fact.startswith(f"{count} of 12 values of output 0, {dtype}[3,4]")
    assert fact.endswith(f"the first is at {first}")


@pytest.mark.fresh
def test_in_a_graph_in_an_async_kernel_and_past_a_filter(library, tmp_path):
    import tensorflow as tf

    @tf.function(autograph=False)
    def step(ops, x):
        return ops.late_unwritten(x, name="late") + 1

    found = _found(library, tmp_path, lambda ops: step(ops, tf.ones(3)), level="record", ops="Log")
    assert (found.node, found.function, found.sanitizer["error"]) == ("late", "step", UNINITIALIZED)
    assert "ops.late_unwritten" in found.python.text and found.inputs[0]["shape"] == [3]


@pytest.mark.fresh
def test_a_tensor_of_an_earlier_call(library, tmp_path):
    def drop_each(ops):
        for _ in range(2):
            ops.misuse([1.0] * 10, how="read stale", at=8)

    def keep_the_first(ops):
        kept = ops.misuse([1.0] * 10, how="write earlier", at=40)
        ops.misuse([1.0] * 10, how="write earlier", at=40)
        return kept + 1

    stale = _found(library, tmp_path / "stale", drop_each)
    assert stale.message == "read after free of a tensor that Misuse made, in Misuse"
    assert stale.sanitizer["error"] == "heap-use-after-free" and stale.saved is None
    late = _found(library, tmp_path / "late", keep_the_first)
    assert late.message == "write past the end of a tensor that Misuse made, by earlier code"
    assert (late.op, late.python) == (None, None)


@pytest.mark.fresh
def test_a_custom_op_that_overruns_a_variable(library, tmp_path):
    import tensorflow as tf

    found = _found(
        library, tmp_path, lambda ops: ops.overrun_variable((_ := tf.Variable([1.0])).handle)
    )
    assert found.message == "write past the end of variable weights, in OverrunVariable"


@pytest.mark.fresh
def test_another_allocator_is_not_ok(tmp_path):
    import tensorflow as tf

    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "1"
    with dbg.watch(out=tmp_path, sanitize="guard"):
        tf.abs([1.0])
    assert report(tmp_path)["outcome"] == "unknown"


@pytest.mark.fresh
def test_what_is_no_finding(library):
    import tensorflow as tf

    ops = tf.load_op_library(str(library))
    with dbg.watch("record", sanitize="guard", allow="Late*") as watch:
        ops.late_unwritten([1.0])
        ops.misuse([1.0] * 10, how="write output", at=39)
        ops.misuse(tf.zeros([0]), how="stop early")
        # The program's own numbers may look like the guard's fill.
        ops.misuse(tf.fill([4], 0x7FFAFFFD), how="")
        tf.repeat(tf.constant([1, 0x7FFAFFFD, 2]), 3)
        tf.math.is_nan(tf.io.decode_raw(b"\xfd\xff", tf.float16))
        tf.linalg.svd(tf.eye(2), compute_uv=False), tf.linalg.eigvalsh(tf.eye(2))
        tf.linalg.eigvals(tf.eye(2))
        assert not (tf.raw_ops.Empty(shape=[100], dtype=tf.float32) + 0).numpy().any()
        guarded = tf.ones([10])
    assert not watch.findings()
    assert any(spot.endswith("on the allow-list: Late*") for spot in watch.not_inspected())
    # Once the watch has ended, its tensors live on, and nothing is checked.
    ops.late_unwritten(guarded)
    assert guarded.numpy().sum() == 10


@pytest.mark.fresh
def test_healthy_models_give_no_finding_and_the_same_bits():
    import keras

    def bits(model):
        keras.utils.set_random_seed(0)
        return [each.tobytes() for each in model()]

    models = runpy.run_path(str(DATA / "healthy_models.py"))["MODELS"]
    assert len(models) == 10
    for model in models:
        plain = bits(model)
        with dbg.watch(sanitize="guard") as watch:
            assert bits(model) == plain, model
        assert not watch.findings()
        assert not any("guard" in spot for spot in watch.not_inspected())
    assert tfndbg("report", watch.path).stdout.count("the guard found no misuse") == 1


@pytest.mark.fresh
def test_too_many_tensors_stay_within_the_mappings_and_are_said(tmp_path):
    import tensorflow as tf

    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    most = min(limit // 6, 1 << 17)
    with dbg.watch("record", out=tmp_path, sanitize="guard"):
        rows = tf.unstack(tf.ones([100, 3]))
        kept = [tf.raw_ops.Unpack(value=tf.stack(rows), num=100) for _ in range(most // 90)]
        assert len(Path("/proc/self/maps").read_bytes().splitlines()) < limit * 0.6
    summary = report(tmp_path)
    [left_out] = re.findall(r"contents of (\d+) tensors", " ".join(summary["not_inspected"]))
    assert summary["outcome"] == "unknown" and most / 4 < int(left_out) < 100 * len(kept)


@pytest.mark.skipif(
    "avx512f" not in Path("/proc/cpuinfo").read_text(), reason="the fault is in AVX-512 code"
)
def test_onednns_generated_code_and_its_replay(tmp_path):
    case = DATA / "cases/crash_heap_later.py"
    said = tfndbg("run", "--sanitize", "guard", case, cwd=tmp_path, status=128 + signal.SIGSEGV)
    [found] = report(tmp_path / "tfndbg-runs/0001")["findings"]
    assert (found["op"], found["sanitizer"]["error"]) == ("BatchMatMulV2", OVERFLOW)
    assert found["python"]["text"].endswith("# <- culprit")
    assert next_line(said.stderr) == "tfndbg gdb --replay tfndbg-runs/0001 --sanitize=guard"
    again = tfndbg("replay", "tfndbg-runs/0001", cwd=tmp_path, status=128 + signal.SIGSEGV)
    assert "past the end of" in again.stderr


def test_tutorial(tmp_path):
    here = shutil.copytree(ROOT / "examples/vendor_op", tmp_path / "vendor op")
    cxx = script(tmp_path, f'#!/bin/sh\nexec {shlex.join(libraries.compiler())} "$@"\n', "cxx")
    cxx.chmod(0o755)
    steps = [*tutorial_steps("tutorial-guard.md")]
    assert len(steps) == 5
    for command, patterns in steps:
        printed = as_printed(f"CXX={cxx} {command}; true", here)
        # As the page says, where the damaged heap fails is not certain.
        if "--sanitize" not in command and "\nSIGSEGV " in printed:
            patterns = ["--sanitize guard finds them"]
        assert all(re.search(pattern, printed) for pattern in patterns), printed
    assert "tfnative_dbg" not in (here / "tfndbg-runs/0002/replay/replay.py").read_text()
    advice = next_line(refusal("replay", "tfndbg-runs/0002", cwd=here))
    assert shlex.split(advice)[3:] == [f"--debug={here}/vendor.so", "--sanitize=guard"]


def _fuzz(op, out, *flags, status):
    said = tfndbg("fuzz", op, *flags, "--seed", 1, "--runs", 600, "--out", out, status=status)
    assert "as it is, under the guard, without coverage" in said.stderr
    assert "no coverage" in said.stdout
    return report(out)


def test_fuzzing_a_prebuilt_library(library, tmp_path):
    summary = _fuzz("Strided", tmp_path / "faulty", "--debug", library, status=1)
    found = {each["message"]: each for each in summary["findings"]}
    assert {message: each["fuzz"]["fails_on_stock"] for message, each in found.items()} == {
        "write past the end of output 0, in Strided": False,
        "uninitialized values in output 0, in Strided": False,
        "SIGSEGV, in the constructor of Strided": True,
        "SIGFPE, in the shape function of Strided": True,
    }
    shape = found["SIGFPE, in the shape function of Strided"]
    assert shape["attributes"]["stride"] == "0"
    assert "SIGFPE" in as_printed(shape["next"], tmp_path)
    mended = _fuzz("StridedMended", tmp_path / "mended", "--debug", library, status=0)
    assert (mended["outcome"], mended["fuzz"]["coverage"]) == ("ok", [])
    assert mended["fuzz"]["guard"] and "under the guard" in mended["not_inspected"][0]


def test_fuzzing_a_stock_op_with_no_source(tmp_path):
    summary = _fuzz("Empty", tmp_path, "--dtypes", "float32", status=0)
    assert summary["fuzz"]["accepted"] > 100


def test_refusals(library, tmp_path):
    job = script(tmp_path, "")
    assert "cannot be used together" in refusal("run", "--sanitize", "guard,address", job)
    assert "not possible at level off" in refusal("run", "--sanitize=guard", "--watch=off", job)
    assert "add --sanitize guard" in refusal("run", "--debug", library, job)
    text = script(tmp_path, "text", "other.so")
    assert "not a shared library" in refusal("fuzz", "Mine", "--debug", text, cwd=tmp_path)
    opener = script(tmp_path, '#include <cstdio>\nvoid* f() { return fopen("a", "w"); }', "f.cc")
    run(*libraries.compiler(), "-shared", "-fPIC", opener, "-o", text)
    assert "other.so uses fopen" in refusal("fuzz", "Mine", "--debug", text, cwd=tmp_path)
    with pytest.raises(dbg.Error, match=r"dbg.watch\(sanitize="):
        dbg.swap("Log", sanitize="guard")
    with pytest.raises(dbg.Error, match="no sanitizer but 'guard'"):
        dbg.watch(sanitize="address")


@pytest.mark.parametrize(
    ("functions", "message", "damaged"),
    [
        ([], "double free or corruption (out)", True),
        ([], "Fatal glibc error: malloc.c:2599 (sysmalloc): assertion failed", True),
        ([None, "posix_memalign"], "", True),
        (["__libc_free"], "", True),
        (["memcpy", "Grow", "malloc"], "", False),
        (["abort"], "*** stack smashing detected ***: terminated", False),
    ],
)
def test_which_crashes_show_a_damaged_heap(functions, message, damaged):
    stack = [
        {"function": name, "library": "/lib/mine.so" if name == "Grow" else "/lib/libc.so.6"}
        for name in functions
    ]
    assert was_damaged(stack, message) is damaged
