"""Real gdb and real lldb: launch, replay, attach and core."""

import json
import math
import os
import signal
import struct
import sys

import numpy as np
import pytest
from commands import BIN, DATA, ROOT, line_of, refusal, run, script, started, tfndbg
from hypothesis import given
from hypothesis import strategies as st

from tfnative_dbg.debuggers.inside.tensors import Tensor
from tfnative_dbg.environment.toolchain import GDB, LLDB

PLANTED = DATA / "planted.cc"
both = pytest.mark.parametrize("debugger", ["gdb", "lldb"])


def _batch(debugger, *arguments, commands, **options):
    flags = [word for command in commands for word in ("--ex", command)]
    return tfndbg(debugger, "--batch", *flags, *arguments, **options).stdout


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a cräsh")
    text = f"""
        import tensorflow as tf, tfnative_dbg as dbg
        ops = dbg.swap({str(PLANTED)!r})
        step = tf.function(lambda x: ops.planted(tf.cumsum(x), bug="null"))
        step(tf.reshape(tf.range(12.0), [3, 4]))
    """
    tfndbg("run", "--out", folder, script(folder, text), status=128 + signal.SIGSEGV)
    return folder


@both
def test_from_a_crash_to_the_kernel_and_its_printers(debugger, crash, tmp_path):
    show = "print" if debugger == "gdb" else "frame variable"
    names = (
        "input",
        "map",
        "shape",
        "small",
        "large",
        "fine",
        "refused",
        "huge",
        "corrupt",
        "*context",
    )
    commands = ["continue", *(f"{show} {name}" for name in names)]
    commands += ["tf health in0", "tf slice map [1:, -1]", f"tf save input '{tmp_path}/a b.npy'"]
    flags = ["--replay", crash, "--debug", PLANTED]
    shown = _batch(debugger, *flags, commands=commands)

    at_compute, at_crash = shown.split("SIGSEGV", 1)
    assert f"planted.cc:{line_of(PLANTED, 'context->input(0)')}" in at_compute
    values = "float32[3,4] [0, 1, 2, 3, 4, 6, ...] (1 zero, 11 positive; 0 .. 21, mean 8.333)"
    assert f"Planted, node kernel\n  in0: {values}" in at_compute
    assert at_crash.count(values) >= 3
    for text in (
        "[3, 4]",
        r"'\xc3\xa9'",
        "xx'... (300 bytes)",
        "OK",
        "INVALID_ARGUMENT: 'too wide'",
    ):
        assert text in at_crash
    assert "float16[70000,2,1,1,1] [" in at_crash and "<cannot be read: its shape" in at_crash
    assert "float32[3,4]: 1 zero, 11 positive" in at_crash and "[10, 21]" in at_crash
    assert (np.load(tmp_path / "a b.npy") == np.arange(12).reshape(3, 4).cumsum(0)).all()


@both
def test_stops_at_a_node_and_at_a_birth(debugger, tmp_path):
    text = """
        import tensorflow as tf
        def step(x):
            return tf.math.log(tf.cumsum(x, name="running_total"))
        tf.function(step)(tf.constant([1.0, -1.0]))
    """
    commands = ["tf op", "tf pystack", "continue", "tf op"]
    flags = ["--break-node", "running*", "--break-nan", script(tmp_path, text)]
    shown = _batch(debugger, *flags, commands=commands)
    assert "Cumsum, node running_total\n  in0: float32[2] [1, -1]" in shown
    assert 'script.py", line 5, in <module>' in shown
    assert "Log, node Log\n" in shown and "out0: float32[2] [0, -inf]" in shown


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Waits inside a stock kernel, with no watch, for a line that it then prints."""
    text = """
        import sys, tensorflow as tf
        def wait(x):
            print("waiting", flush=True)
            return sys.stdin.readline()
        step = tf.function(lambda x: tf.numpy_function(wait, [x], tf.string))
        while True:
            print(step(tf.constant([1.5, 2.5])), flush=True)
    """
    with started(sys.executable, script(tmp_path_factory.mktemp("job"), text)) as process:
        assert process.stdout.readline() == "waiting\n"
        yield process


@both
def test_attach_and_leave_it_running(debugger, job):
    shown = _batch(debugger, "--pid", job.pid, commands=["tf op", "tf pystack"])
    assert "PyFunc, node PyFunc\n  in0: float32[2] [1.5, 2.5]" in shown
    assert "line 5, in wait" in shown
    print(debugger, file=job.stdin, flush=True)
    assert debugger in job.stdout.readline()
    assert job.stdout.readline() == "waiting\n"


def test_a_refused_attach_says_why(job):
    assert "there is no process 4194304" in refusal("gdb", "--pid", 4194304)
    as_nobody = run("unshare", "--user", BIN / "tfndbg", "lldb", "--pid", job.pid, status=2)
    assert "no permission" in as_nobody.stderr and "ptrace_scope=0" in as_nobody.stderr


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """gdb writes it, since the system may send its own cores elsewhere."""
    file = tmp_path_factory.mktemp("core") / "core"
    _batch("gdb", DATA / "cases/crash_ragged_to_tensor.py", commands=[f"gcore {file}"])
    yield file
    file.unlink()


@both
def test_a_core(debugger, core):
    shown = _batch(debugger, "--core", core, commands=["tf op", "tf slice in3 [::2]", "tf pystack"])
    assert "RaggedTensorToTensor, node RaggedToTensor/RaggedTensorToTensor" in shown
    assert "in3: int64[3] [0, 2, 5]" in shown and "[0, 5]" in shown
    assert 'crash_ragged_to_tensor.py", line 13' in shown


@both
def test_a_debugger_that_the_user_starts(debugger, tmp_path):
    code = script(tmp_path, "import tensorflow as tf; tf.math.log(tf.ones([3, 5]))")
    plain = ROOT / f"scripts/tfndbg_{debugger}.py"
    if debugger == "gdb":
        command = [GDB.require(), "-batch", "-x", plain, "-ex", "tf break Log", "-ex", "run"]
        command += ["-ex", "tf op", "--args"]
    else:
        command = [
            LLDB.require(),
            "-b",
            "-o",
            f"command script import {plain}",
            "-o",
            "tf break Log",
        ]
        command += ["-o", "process launch", "-o", "tf op", "--"]
    shown = run(*command, sys.executable, code, TFNDBG_PYTHON=sys.executable).stdout
    assert "const Tensor& inp = ctx->input(0);" in shown and "in0: float32[3,5]" in shown


def test_launch_json_works_through_gdbs_machine_interface(tmp_path):
    code, file = (
        script(tmp_path, "import tensorflow as tf; tf.math.log(2.0)"),
        tmp_path / "launch.json",
    )
    tfndbg("gdb", "--break", "Log", "--launch-json", file, code)
    assert "File exists" in refusal("gdb", "--launch-json", file, code)
    [launch] = json.loads(file.read_text())["configurations"]
    with started(
        launch["miDebuggerPath"], "--interpreter=mi", "--args", launch["program"], *launch["args"]
    ) as gdb:
        print(
            *(each["text"] for each in launch["setupCommands"]),
            "-exec-run",
            sep="\n",
            file=gdb.stdin,
            flush=True,
        )
        stops = (line for line in gdb.stdout if line.startswith("*stopped") and "solib" not in line)
        assert "cwise_ops_common.h" in next(stops)


_BOUND = st.none() | st.integers(-5, 5)
_INDEX = st.integers(-2, 1) | st.builds(slice, _BOUND, _BOUND, st.sampled_from([None, 1, 2, -1]))


@given(st.lists(_INDEX, max_size=3))
def test_a_slice_is_numpys(indices):
    def spelled(index):
        bounds = [index.start, index.stop, index.step] if isinstance(index, slice) else [index]
        return ":".join("" if bound is None else str(bound) for bound in bounds)

    array = np.arange(24, dtype="int32").reshape(2, 3, 4)
    tensor = Tensor(lambda at, size: array.tobytes()[at - 8 :][:size], "int32", array.shape, 8)
    assert (
        json.loads(tensor.sliced(f"[{', '.join(map(spelled, indices))}]"))
        == array[tuple(indices)].tolist()
    )


def test_bad_slices_and_bfloat16():
    data = b"".join(struct.pack("<f", value)[2:] for value in (1.5, -math.inf, math.nan))
    tensor = Tensor(lambda at, size: data[at - 8 :][:size], "bfloat16", [3], 8)
    assert tensor.health() == "1 NaN, 1 -inf, 1 positive; 1.5 .. 1.5, mean 1.5"
    for text in ("[3]", "[0, 0]", f"[{os.system}]", "[::0]"):
        with pytest.raises(ValueError):
            tensor.sliced(text)
